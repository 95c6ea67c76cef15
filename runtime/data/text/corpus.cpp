#include "runtime/data/text/corpus.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <unordered_map>
#include <unordered_set>

#include "kernels/core/error.hpp"
#include "runtime/data/text/windows.hpp"
#include "runtime/formats/bytes/byte_source.hpp"

namespace lockstep {
namespace {

constexpr std::string_view kEndOfLine = "<eos>", kUnknown = "<unk>";
constexpr size_t kLargestText = size_t{4} << 30U;

// Calls visit(word, line number).
template <class Visit>
void for_each_word(std::string_view text, Visit visit) {
  const auto is_space = [](char letter) { return letter == ' ' || (letter >= '\t' && letter <= '\r'); };
  size_t line = 1;
  for (const char *at = text.begin(), *end = text.end(); at != end;) {
    const char* word_end = std::find_if(at, end, is_space);
    if (word_end != at) visit(std::string_view(at, word_end), line);
    if (word_end != end && *word_end == '\n') visit(kEndOfLine, line++);
    at = word_end == end ? end : word_end + 1;
  }
}

class TokensInMemory : public TokenStream {
 public:
  explicit TokensInMemory(std::shared_ptr<const std::vector<int>> tokens) : tokens_(std::move(tokens)) {}

  int64_t size() const override { return std::ssize(*tokens_); }
  void read(int64_t first, std::span<float> out) const override {
    std::copy_n(tokens_->begin() + first, out.size(), out.begin());
  }

 private:
  std::shared_ptr<const std::vector<int>> tokens_;
};

}  // namespace

std::string read_text(const std::filesystem::path& path) {
  std::string text = ByteSource(path).read_to_end(kLargestText);
  if (text.starts_with("\xff\xfe") || text.starts_with("\xfe\xff"))
    refuse("{} is UTF-16; save it as UTF-8", path.string());
  if (text.starts_with("\xef\xbb\xbf")) text.erase(0, 3);
  size_t kept = 0;
  for (size_t at = 0; at < text.size(); ++at) {
    if (text[at] != '\r' || text[at + 1] != '\n') text[kept++] = text[at] == '\r' ? '\n' : text[at];
  }
  text.resize(kept);
  if (!text.empty() && text.back() != '\n') text += '\n';
  return text;
}

Vocabulary Vocabulary::of_words(std::string_view text) {
  std::unordered_set<std::string_view> distinct{kEndOfLine};
  for_each_word(text, [&](std::string_view word, size_t) { distinct.insert(word); });
  if (distinct.size() > kLargestWholeNumber)
    refuse("the text is past the limit of {} different words; use tokens: bytes", kLargestWholeNumber);
  Vocabulary vocabulary;
  vocabulary.words_ = std::vector<std::string>(distinct.begin(), distinct.end());
  std::ranges::sort(vocabulary.words_);
  return vocabulary;
}

std::string Vocabulary::listing() const { return fmt::format("{}\n", fmt::join(words_, "\n")); }

std::vector<int> Vocabulary::encode(std::string_view text, const std::string& source) const {
  std::vector<int> tokens;
  if (!has_words()) {
    std::ranges::transform(text, std::back_inserter(tokens), [](unsigned char byte) { return byte; });
    return tokens;
  }
  std::unordered_map<std::string_view, int> ids;
  for (const std::string& word : words_) ids.emplace(word, ids.size());
  for_each_word(text, [&](std::string_view word, size_t line) {
    auto found = ids.find(word);
    if (found == ids.end()) found = ids.find(kUnknown);
    if (found == ids.end()) {
      refuse(
          "{}, line {}: the word '{}' is not in the text that the model first trained on; write <unk> for rare words "
          "there, or use tokens: bytes",
          source, line, word.substr(0, 80));
    }
    tokens.push_back(found->second);
  });
  return tokens;
}

std::string Vocabulary::decode(std::span<const int> tokens) const {
  if (!has_words()) return {tokens.begin(), tokens.end()};
  std::string text;
  for (const int token : tokens) {
    const std::string& word = words_.at(token);
    text += word == kEndOfLine ? "\n" : text.empty() || text.back() == '\n' ? word : " " + word;
  }
  return text;
}

Corpus::Corpus(std::string name, std::vector<int> tokens, int steps)
    : name_(std::move(name)), tokens_(std::make_shared<const std::vector<int>>(std::move(tokens))), steps_(steps) {
  if (tokens_->size() < 2) refuse("{} holds no text to learn from", name_);
}

DataSet Corpus::windows(int lanes) const {
  return windows_of(name_, std::make_shared<TokensInMemory>(tokens_), steps_, lanes);
}

}  // namespace lockstep
