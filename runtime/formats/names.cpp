#include "runtime/formats/names.hpp"

#include <strings.h>

#include <algorithm>

#include "kernels/core/error.hpp"

namespace lockstep {

bool is_same_name(std::string_view a, std::string_view b) {
  return a.size() == b.size() && strncasecmp(a.data(), b.data(), a.size()) == 0;  // NOLINT(*-stringview-data-usage)
}

std::optional<size_t> find_name(std::span<const std::string> names, const std::string& name, const std::string& file) {
  for (const bool is_exact : {true, false}) {
    const auto matches = [&](const std::string& other) { return is_exact ? other == name : is_same_name(other, name); };
    const auto found = std::ranges::find_if(names, matches);
    if (found == names.end()) continue;
    if (std::any_of(found + 1, names.end(), matches))
      refuse("{} has the name {} more than once; rename one", file, shown(name));
    return found - names.begin();
  }
  return std::nullopt;
}

std::string shown(std::string_view text) {
  constexpr size_t kLongest = 60;
  std::string start(text.substr(0, kLongest));
  std::ranges::replace_if(
      start, [](unsigned char letter) { return letter < ' '; }, ' ');
  return fmt::format("'{}{}'", start, text.size() > kLongest ? "..." : "");
}

std::string listed(std::span<const std::string> names) {
  constexpr size_t kMost = 24;
  std::string text;
  for (size_t i = 0; i < std::min(names.size(), kMost); ++i) text += (i > 0 ? ", " : "") + shown(names[i]);
  return names.size() > kMost ? fmt::format("{} and {} more", text, names.size() - kMost) : text;
}

}  // namespace lockstep
