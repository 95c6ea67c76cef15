#include "runtime/formats/words/names.hpp"

#include <boost/locale/utf.hpp>
#include <strings.h>

#include <algorithm>

#include "kernels/core/error.hpp"

namespace lockstep {
namespace {

// The bytes of the character that `text` starts with, or 0 if that is not UTF-8.
size_t character_bytes(std::string_view text) {
  namespace utf = boost::locale::utf;
  const auto* end = text.begin();
  return utf::is_valid_codepoint(utf::utf_traits<char>::decode(end, text.end())) ? end - text.begin() : 0;
}

}  // namespace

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

void check_is_no_twin(const std::string& name, const std::string& found, std::span<const std::string> known,
                      const std::string& file) {
  if (found != name && is_same_name(found, name) && std::ranges::count(known, found) > 0)
    refuse("{} has no {}, only {}, which the job or its training data tell apart from it; add or rename it", file,
           shown(name), shown(found));
}

std::string as_utf8(std::string_view text) {
  std::string valid;
  while (!text.empty()) {
    const size_t bytes = character_bytes(text);
    valid += bytes > 0 ? text.substr(0, bytes) : fmt::format("\\x{:02x}", static_cast<unsigned char>(text[0]));
    text.remove_prefix(std::max<size_t>(bytes, 1));
  }
  return valid;
}

std::string shown(std::string_view text) {
  constexpr size_t kLongest = 60;
  size_t end = 0;
  while (end < text.size()) {
    const size_t next = end + std::max<size_t>(character_bytes(text.substr(end)), 1);
    if (next > kLongest) break;
    end = next;
  }
  std::string start = as_utf8(text.substr(0, end));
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
