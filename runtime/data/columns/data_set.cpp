#include "runtime/data/columns/data_set.hpp"

#include <algorithm>
#include <map>

#include "kernels/core/error.hpp"
#include "runtime/formats/words/names.hpp"

namespace lockstep {
namespace {

// Calls visit(key, column) for each role.
template <class Set, class Visit>
void for_each_role(Set& set, Visit visit) {
  for (size_t role = 0; role < kModelRoles; ++role) visit(kRoleNames[role], set.*kRoleColumns[role]);
  for (auto& input : set.inputs) {
    visit("inputs." + input.name, input.values);
    visit("lengths." + input.name, input.length);
  }
  for (auto& target : set.targets) {
    visit("targets." + target.name, target.values);
    visit("weights." + target.name, target.weight);
  }
}

// How well a target follows an input: 2 for its steps, 1 for its pixels.
int likeness(const Column& target, const Column& input) {
  const Shape &given = target.format().shape, &shape = input.format().shape;
  if (shape.size() == 4) return given.size() > 2 ? 1 : 0;
  const bool has_steps = shape.size() == 3 && given.size() > 1 && given.size() < 4 && given[1] == shape[1];
  return has_steps ? 2 : 0;
}

}  // namespace

bool DataSet::is_vast() const {
  return *this && std::ranges::any_of(input_names(), [&](const auto& one) { return of_input(one).input->is_vast(); });
}

Names DataSet::input_names() const { return names_of_parts(inputs); }
Names DataSet::target_names() const { return names_of_parts(targets); }

DataSet DataSet::of_input(const std::string& input_name) const {
  if (inputs.empty()) return {input, nullptr, weight, length, has_moved_steps, has_gaps};
  const NamedInput* found = find_part(inputs, input_name);
  if (found == nullptr) refuse("the set has no input {}, only {}", shown(input_name), listed(input_names()));
  return {found->values, nullptr, weight, found->length, found->has_moved_steps, found->has_gaps};
}

DataSet DataSet::part(const std::string& input_name, const std::string& head) const {
  DataSet set = of_input(input_name);
  const NamedTarget* found = find_part(targets, head);
  set.target = found != nullptr ? found->values : target;
  if (found != nullptr && found->weight) set.weight = found->weight;
  return set;
}

DataSet DataSet::of_head(const std::string& head) const {
  DataSet first = part(input_names()[0], head);
  if (!first.target || inputs.size() < 2) return first;
  const auto follows = [&](const NamedInput& one) { return likeness(*first.target, *one.values); };
  return part(std::ranges::max_element(inputs, {}, follows)->name, head);
}

void DataSet::set_input(const std::string& input_name, const DataSet& changed) {
  const auto fields = std::tie(changed.input, changed.length, changed.has_moved_steps, changed.has_gaps);
  if (NamedInput* found = find_part(inputs, input_name)) {
    std::tie(found->values, found->length, found->has_moved_steps, found->has_gaps) = fields;
  } else {
    std::tie(input, length, has_moved_steps, has_gaps) = fields;
  }
}

void DataSet::set_head(const std::string& head, const DataSet& changed) {
  if (NamedTarget* found = find_part(targets, head)) {
    found->values = changed.target;
    found->weight = changed.weight == weight ? nullptr : changed.weight;
  } else if (targets.empty()) {
    target = changed.target;
    weight = changed.weight;
  }
}

DataSet DataSet::without_targets() const {
  DataSet rest = *this;
  rest.target = rest.weight = nullptr;
  rest.targets.clear();
  return rest;
}

std::vector<std::pair<std::string, ColumnPtr>> DataSet::roles() const {
  std::vector<std::pair<std::string, ColumnPtr>> all;
  for_each_role(*this, [&](const std::string& key, const ColumnPtr& column) { all.emplace_back(key, column); });
  return all;
}

std::vector<ColumnPtr> DataSet::columns() const {
  std::vector<ColumnPtr> all;
  for (const auto& [key, column] : roles()) {
    if (column) all.push_back(column);
  }
  return all;
}

DataSet DataSet::transformed(const std::function<ColumnPtr(const ColumnPtr&)>& replace) const {
  DataSet set = *this;
  std::map<ColumnPtr, ColumnPtr> done;
  const auto replace_once = [&](const std::string& /*key*/, ColumnPtr& column) {
    if (!column) return;
    ColumnPtr& replaced = done[column];
    if (!replaced) replaced = replace(column);
    column = replaced;
  };
  for_each_role(set, replace_once);
  replace_once("fold", set.fold);
  replace_once("blank", set.blank);
  return set;
}

}  // namespace lockstep
