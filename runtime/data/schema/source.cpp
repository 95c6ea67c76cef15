#include "runtime/data/schema/source.hpp"

#include "kernels/core/error.hpp"

namespace lockstep {
namespace {

template <class Whole, class Parts>
Whole& part_of(Whole* whole, Parts& parts, const std::string& name, const char* kind) {
  if (parts.empty()) return *whole;
  auto* found = find_part(parts, name);
  if (found == nullptr) refuse("training had no {} {}, only {}", kind, shown(name), listed(names_of_parts(parts)));
  return *found;
}

void keep_parts(std::vector<Schema>& parts, const Names& names, int format) {
  std::vector<Schema> kept;
  for (const std::string& name : names) {
    if (name.empty()) continue;
    const Schema* known = find_part(parts, name);
    kept.push_back(known != nullptr ? *known : Schema{.format = format, .name = name});
  }
  parts = std::move(kept);
}

}  // namespace

std::vector<Role*> Source::roles() {
  std::vector<Role*> all;
  for (size_t role = 0; role < kRoles.size(); ++role) {
    all.push_back(&(this->*kRoles[role]));
    if (role == kFold) continue;
    for (NamedRole& named : this->*kNamedRoles[role]) all.push_back(&named.role);
  }
  return all;
}

std::vector<Role*> Source::input_roles() {
  std::vector<Role*> all(inputs.empty() ? 1 : 0, &input);
  for (NamedRole& named : inputs) all.push_back(&named.role);
  return all;
}

const Schema& Schema::of_input(const std::string& input) const { return part_of(this, inputs, input, "input"); }
const Schema& Schema::of_head(const std::string& head) const { return part_of(this, heads, head, "head"); }
Schema& Schema::of_input(const std::string& input) { return part_of(this, inputs, input, "input"); }
Schema& Schema::of_head(const std::string& head) { return part_of(this, heads, head, "head"); }

void Schema::name_parts(const Names& input_names, const Names& head_names) {
  keep_parts(inputs, input_names, format);
  keep_parts(heads, head_names, format);
}

}  // namespace lockstep
