// Text as training data: each token's target is the next one.
#pragma once

#include <filesystem>
#include <memory>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "runtime/data/columns/data_set.hpp"

namespace lockstep {

// Plain or gzipped, without a byte-order mark and with every line ending in \n alone.
std::string read_text(const std::filesystem::path& path);

// Either the 256 bytes, or a text's words in sorted order. Words are split at white space, and a line's end is the
// word <eos>.
class Vocabulary {
 public:
  Vocabulary() = default;
  static Vocabulary of_words(std::string_view text);

  bool has_words() const { return !words_.empty(); }
  int size() const { return has_words() ? static_cast<int>(words_.size()) : 256; }
  // A word on each line. of_words() reads it back.
  std::string listing() const;

  // An unknown word becomes <unk> if that is a known one. Else it is refused, and `source` is named.
  std::vector<int> encode(std::string_view text, const std::string& source) const;
  std::string decode(std::span<const int> tokens) const;

 private:
  std::vector<std::string> words_;
};

class Corpus {
 public:
  Corpus(std::string name, std::vector<int> tokens, int steps);

  // Cuts the text into `lanes` parts and each into windows, so that example i + lanes continues example i.
  // Every token but the first is a target once; the last windows are short.
  DataSet windows(int lanes) const;

 private:
  std::string name_;
  std::shared_ptr<const std::vector<int>> tokens_;
  int steps_;
};

}  // namespace lockstep
