#include "runtime/data/loading/given_batches.hpp"

#include <algorithm>

#include "kernels/core/error.hpp"
#include "runtime/formats/words/names.hpp"

namespace lockstep {
namespace {

Shape with_examples(int count, Shape example) {
  example.insert(example.begin(), count);
  return example;
}

Shape without_ones(Shape shape) {
  std::erase(shape, 1);
  return shape;
}

// Axes of size 1 may be left out or added, but an axis of steps must be the first.
void check_shape(const Column& given, const std::string& role, const Shape& expected, bool has_steps) {
  const Shape shape = given.example_shape();
  if (without_ones(shape) == without_ones(expected) && (!has_steps || (!shape.empty() && shape[0] == expected[0])))
    return;
  refuse("the batch's {} ({}) has examples of shape {}, but they must have shape {}", role, given.name(),
         to_text(given.example_shape()), to_text(expected));
}

void read_values(const Column& column, int64_t first, int64_t count, std::vector<float>& values) {
  values.resize(count * column.example_elements());
  if (count == 0) return;
  if (column.format().type == DType::f32 && column.format().scale == 1) return column.read(first, count, values.data());
  std::ranges::copy(column.values(first, count), values.begin());
}

// For messages.
std::string role_of(const char* role, const std::string& name) {
  return name.empty() ? role : fmt::format("{} for {}", role, shown(name));
}

template <class Part>
void check_names(const std::vector<Part>& parts, const char* field) {
  for (const Part& part : parts) {
    if (part.name.empty() || std::ranges::count(parts, part.name, &Part::name) > 1)
      refuse("each of the `{}` of a BatchShape needs a name of its own", field);
  }
}

void check_is_consistent(const BatchShape& shape) {
  check_names(shape.inputs, "inputs");
  check_names(shape.targets, "targets");
  if (!shape.inputs.empty() && (!shape.input.empty() || shape.has_lengths))
    refuse("a BatchShape takes either `input` and `has_lengths`, or `inputs`");
  if (!shape.targets.empty() && !shape.target.empty()) refuse("a BatchShape takes either `target` or `targets`");
  const auto lacks_flag = [](const auto& part) { return !part.weight.empty() && !part.has_weights; };
  if (lacks_flag(shape) || std::ranges::any_of(shape.targets, lacks_flag))
    refuse("the BatchShape gives the shape of a `weight`; set has_weights beside it");
}

void check_has_names(const Names& planned, const Names& given, const std::string& role) {
  if (std::ranges::is_permutation(planned, given)) return;
  const auto described = [&](const Names& names) {
    return names[0].empty() ? fmt::format("one `{}` without a name", role)
                            : fmt::format("the {}s {}", role, listed(names));
  };
  refuse("the batch has {}, but the trainer takes {}", described(given), described(planned));
}

}  // namespace

void check_has_inputs_of(const DataSet& planned, const DataSet& given) {
  if (!given) refuse("the batch has no input");
  check_has_names(planned.input_names(), given.input_names(), "input");
  for (const NamedInput& input : given.inputs) {
    if (!input.values) refuse("the batch has no {}", role_of("input", input.name));
  }
  if (!given.inputs.empty() && (given.input || given.length))
    refuse("the batch has named `inputs`, so each has its own values and length; leave `input` and `length` empty");
}

GivenColumn::GivenColumn(const std::string& role, int most_examples, Shape example, float filler)
    : Column({.name = "each batch's " + role,
              .shape = with_examples(most_examples, std::move(example)),
              .is_standardized = true}),
      role_(role),
      filler_(filler) {}

void GivenColumn::read(int64_t first, int64_t count, void* out) const {
  auto* next = static_cast<float*>(out);
  for (int64_t example = first; example < first + count; ++example, next += example_elements()) {
    const int64_t start = (example - first_held_) * held_elements_;
    const bool is_held = start >= 0 && start < std::ssize(held_);
    std::fill(is_held ? std::copy_n(&held_[start], held_elements_, next) : next, next + example_elements(), filler_);
  }
}

// Copies this rank's share of one batch into the stand-ins.
class GivenBatches::Batch {
 public:
  Batch(GivenBatches& owner, int first, int count, const Sharding& sharding, const Rules& rules, const Lengths& lengths)
      : columns_(owner.columns_),
        rules_(rules),
        lengths_(lengths),
        first_(first),
        count_(count),
        begin_(std::min(sharding.rank * sharding.share, count)),
        held_(std::min(sharding.share, count - begin_)) {}

  // Before any column that they pad. `own` and `given` are one input's part of the stand-ins and of the batch.
  void take_lengths(const DataSet& own, const DataSet& given) {
    if (!own.length) return;
    const Shape shape = given.input->example_shape();
    const int64_t steps = steps_[own.length] = shape.empty() ? 0 : std::min(shape[0], own.input->example_shape()[0]);
    const ValueRule rule = ValueRule::index_below(static_cast<int>(steps) + 1, "the number of steps in the input");
    take(own.length, given.length, rule, static_cast<float>(steps));
  }

  // `own` may be null, or a column that nothing reads. Without a column `given`, all its values are 1.
  void take(const ColumnPtr& own, const ColumnPtr& given) {
    const auto rule = std::ranges::find(rules_, own, &Rules::value_type::first);
    if (rule != rules_.end()) take(own, given, rule->second, 1);
  }

 private:
  void take(const ColumnPtr& stand_in, const ColumnPtr& given, const ValueRule& rule, float fallback) {
    GivenColumn& own = *columns_.at(stand_in);
    own.batch_size_ = count_;
    own.first_held_ = begin_;
    own.held_elements_ = given ? given->example_elements() : own.example_elements();
    if (!given) return own.held_.assign(held_ * own.held_elements_, fallback);
    const ColumnPtr length = rule.per_step && lengths_.contains(stand_in) ? lengths_.at(stand_in) : nullptr;
    Shape expected = own.example_shape();
    if (length && steps_.at(length) > 0) expected[0] = steps_.at(length);
    check_shape(*given, own.role_, expected, rule.per_step);
    read_values(*given, first_ + begin_, held_, own.held_);
    check_examples(*given, rule, first_ + begin_, own.held_,
                   length ? std::span(columns_.at(length)->held_) : std::span<float>());
  }

  const std::map<ColumnPtr, GivenColumn*>& columns_;
  const Rules& rules_;
  const Lengths& lengths_;
  int first_, count_, begin_, held_;
  std::map<ColumnPtr, int64_t> steps_;  // of this batch, by the stand-in for their lengths
};

GivenBatches::GivenBatches(const BatchShape& shape, int most_examples,
                           const std::function<float(const std::string&)>& valid_target)
    : most_examples_(most_examples) {
  check_is_consistent(shape);
  if (shape.inputs.empty()) add_input({"", shape.input, shape.has_lengths});
  for (const InputShape& input : shape.inputs) add_input(input);
  if (shape.targets.empty()) set_.target = stand_in("target", "", shape.target, valid_target(""));
  if (shape.has_weights) set_.weight = stand_in("weight", "", shape.weight, 1);
  for (const TargetShape& target : shape.targets) {
    set_.targets.push_back({target.name, stand_in("target", target.name, target.shape, valid_target(target.name)),
                            target.has_weights ? stand_in("weight", target.name, target.weight, 1) : nullptr});
  }
}

GivenBatches::GivenBatches(const DataSet& like, int most_examples) : most_examples_(most_examples) {
  for (const std::string& name : like.input_names()) {
    const DataSet given = like.of_input(name);
    add_input({name, given.input->example_shape(), given.length != nullptr});
    (name.empty() ? set_.has_moved_steps : set_.inputs.back().has_moved_steps) = given.has_moved_steps;
  }
}

ColumnPtr GivenBatches::stand_in(const char* role, const std::string& name, const Shape& example, float filler) {
  auto column = std::make_shared<GivenColumn>(role_of(role, name), most_examples_, example, filler);
  columns_[column] = column.get();
  return column;
}

void GivenBatches::add_input(const InputShape& input) {
  if (!input.name.empty()) set_.inputs.push_back({input.name, nullptr});
  set_.set_input(input.name, {.input = stand_in("input", input.name, input.shape, 0),
                              .length = input.has_lengths ? stand_in("length", input.name, {}, 0) : nullptr});
}

void GivenBatches::check_roles(const DataSet& from) const {
  check_has_inputs_of(set_, from);
  const auto check_is_planned = [](const ColumnPtr& given, const ColumnPtr& own, const char* role,
                                   const std::string& name) {
    if (given && !own) refuse("the batch has {}; set has_{} in the trainer's BatchShape", role_of(role, name), role);
  };
  for (const std::string& name : set_.input_names())
    check_is_planned(from.of_input(name).length, set_.of_input(name).length, "lengths", name);
  if (set_.target || !set_.targets.empty()) {
    if (!from.target && from.targets.empty()) refuse("the batch has no target");
    check_has_names(set_.target_names(), from.target_names(), "target");
    check_is_planned(from.weight, set_.weight, "weights", "");
    for (const NamedTarget& target : from.targets) {
      if (!target.values) refuse("the batch has no {}", role_of("target", target.name));
      check_is_planned(target.weight, find_part(set_.targets, target.name)->weight, "weights", target.name);
    }
  }
  check_structure(from);
}

void GivenBatches::take(const DataSet& from, int first, int count, const Sharding& sharding, const Rules& rules,
                        const Lengths& lengths) {
  check_roles(from);
  if (count > sharding.batch)
    refuse("the batch has {} examples, but train.batch is {}; raise that, or split the batch", count, sharding.batch);
  Batch batch(*this, first, count, sharding, rules, lengths);
  for (const std::string& name : set_.input_names()) {
    const DataSet own = set_.of_input(name), given = from.of_input(name);
    batch.take_lengths(own, given);
    batch.take(own.input, given.input);
  }
  batch.take(set_.target, from.target);
  batch.take(set_.weight, from.weight);
  for (const NamedTarget& own : set_.targets) {
    const DataSet given = from.of_head(own.name);
    batch.take(own.values, given.target);
    batch.take(own.weight, given.weight);
  }
}

}  // namespace lockstep
