#pragma once

#include <string>
#include <string_view>
#include <vector>

namespace lockstep {

// A `list` is lower-case words with spaces between them.
bool is_among(std::string_view word, std::string_view list);

// A name without its style: mcEventWeight and "MC event_weight" are both the words mc, event and weight.
struct Wording {
  std::vector<std::string> words;  // in lower case; digits make words of their own
  std::string joined;

  explicit Wording(std::string_view name);

  bool is(std::string_view list) const { return is_among(joined, list); }
  bool has(std::string_view list) const;
  bool starts_with(std::string_view list) const { return !words.empty() && is_among(words.front(), list); }
  bool ends_with(std::string_view list) const { return !words.empty() && is_among(words.back(), list); }
};

}  // namespace lockstep
