// The names of columns, arrays and classes.
#pragma once

#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

namespace lockstep {

using Names = std::vector<std::string>;

// Whatever the letter case.
bool is_same_name(std::string_view a, std::string_view b);

// The index of `name` as it is spelled, or else in another letter case. Refuses a name that `file` has twice.
std::optional<size_t> find_name(std::span<const std::string> names, const std::string& name, const std::string& file);

// Refuses a `found` name that stands in for `name` in another letter case, though it is one of the `known` itself.
void check_is_no_twin(const std::string& name, const std::string& found, std::span<const std::string> known,
                      const std::string& file);

// Of a list of things with a `name`. An empty list stands for one thing with the empty name.
template <class Part>
Names names_of_parts(const std::vector<Part>& parts) {
  Names names(parts.empty() ? 1 : 0);
  for (const Part& part : parts) names.push_back(part.name);
  return names;
}

// Null if there is none. The empty name stands for a list's only part.
template <class Parts>
auto find_part(Parts& parts, const std::string& name) -> decltype(parts.data()) {
  for (auto& part : parts) {
    if (part.name == name || (name.empty() && parts.size() == 1)) return &part;
  }
  return nullptr;
}

// For JSON and HTML, which hold nothing else: each byte that is not UTF-8 becomes an escape such as \xe9.
std::string as_utf8(std::string_view text);

// For a message: quoted, and cut short if long.
std::string shown(std::string_view text);
std::string listed(std::span<const std::string> names);

}  // namespace lockstep
