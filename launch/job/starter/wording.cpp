#include "launch/job/starter/wording.hpp"

#include <algorithm>
#include <cctype>

namespace lockstep {

bool is_among(std::string_view word, std::string_view list) {
  for (size_t start = 0; start < list.size();) {
    const size_t end = std::min(list.find(' ', start), list.size());
    if (list.substr(start, end - start) == word) return true;
    start = end + 1;
  }
  return false;
}

Wording::Wording(std::string_view name) {
  const auto is_in_word = [](unsigned char letter) { return std::isalnum(letter) != 0 || letter > 127; };
  const auto at = [&](size_t place) -> unsigned char { return place < name.size() ? name[place] : ' '; };
  const auto is_lower = [&](size_t place) { return std::islower(at(place)) != 0; };
  unsigned char before = ' ';
  for (size_t i = 0; i < name.size(); before = at(i++)) {
    if (!is_in_word(at(i))) continue;
    // As in eventWeight and LHEWeight, but not in IDs.
    const bool is_hump =
        std::isupper(at(i)) != 0 && (std::islower(before) != 0 || (is_lower(i + 1) && is_lower(i + 2)));
    if (!is_in_word(before) || is_hump || (std::isdigit(at(i)) != 0) != (std::isdigit(before) != 0))
      words.emplace_back();
    words.back() += static_cast<char>(std::tolower(at(i)));
  }
  for (const std::string& word : words) joined += word;
}

bool Wording::has(std::string_view list) const {
  return std::ranges::any_of(words, [&](const std::string& word) { return is_among(word, list); });
}

}  // namespace lockstep
