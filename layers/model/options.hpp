#pragma once

#include <array>
#include <optional>
#include <string>
#include <vector>

namespace lockstep {

struct Range {
  double least, greatest;
  bool excludes_least = false, excludes_greatest = false;
};
constexpr Range kPositive{0, 2e9, true}, kNotNegative{0, 2e9}, kFraction{0, 1, false, true};

// The keys that a job gives a layer or a loss. A key without a fallback is required. A bad value is refused with its
// line, and so is a key that nobody asks for.
class Options {
 public:
  virtual ~Options() = default;

  virtual bool has(const std::string& key) = 0;
  virtual int whole(const std::string& key, std::optional<int> fallback, const Range& range) = 0;
  virtual float number(const std::string& key, std::optional<float> fallback, const Range& range) = 0;
  virtual bool flag(const std::string& key, bool fallback) = 0;
  virtual std::string text(const std::string& key) = 0;
  // The index of the key's word in `known`.
  virtual size_t one_of(const std::string& key, const std::string& fallback, const std::vector<std::string>& known) = 0;
  // One number for both, or [height, width]. The fallback is written in the same way.
  virtual std::array<int, 2> size(const std::string& key, std::optional<std::string> fallback, const Range& range) = 0;

  int vocabulary = 0;    // of the job's text, if it has one
  bool is_last = false;  // whether the layer ends the model
};

}  // namespace lockstep
