#include "runtime/data/loading/given_batches.hpp"

#include <algorithm>

#include "kernels/core/error.hpp"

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
void check_shape(const Column& given, const char* role, const Shape& expected, bool has_steps) {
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

}  // namespace

GivenColumn::GivenColumn(const std::string& role, int most_examples, Shape example, float filler)
    : Column({.name = "each batch's " + role,
              .shape = with_examples(most_examples, std::move(example)),
              .is_standardized = true}),
      filler_(filler) {}

void GivenColumn::read(int64_t first, int64_t count, void* out) const {
  auto* next = static_cast<float*>(out);
  for (int64_t example = first; example < first + count; ++example, next += example_elements()) {
    const int64_t start = (example - first_held_) * held_elements_;
    const bool is_held = start >= 0 && start < std::ssize(held_);
    std::fill(is_held ? std::copy_n(&held_[start], held_elements_, next) : next, next + example_elements(), filler_);
  }
}

GivenBatches::GivenBatches(const Shape& input, bool has_lengths, int most_examples)
    : input_(std::make_shared<GivenColumn>("input", most_examples, input, 0)),
      length_(has_lengths ? std::make_shared<GivenColumn>("length", most_examples, Shape{}, 0) : nullptr) {}

GivenBatches::GivenBatches(const BatchShape& shape, int most_examples, float valid_target)
    : GivenBatches(shape.input, shape.has_lengths, most_examples) {
  target_ = std::make_shared<GivenColumn>("target", most_examples, shape.target, valid_target);
  if (shape.has_weights) weight_ = std::make_shared<GivenColumn>("weight", most_examples, Shape{}, 1);
}

void GivenBatches::check_roles(const DataSet& from) const {
  if (!from.input || (target_ && !from.target)) refuse("the batch has no {}", from.input ? "target" : "input");
  if (from.weight && target_ && !weight_) refuse("the batch has weights; set has_weights in the trainer's BatchShape");
  if (from.length && !length_) refuse("the batch has lengths; set has_lengths in the trainer's BatchShape");
  check_structure(from);
}

void GivenBatches::take(const DataSet& from, int first, int count, const Sharding& sharding, const Rules& rules) {
  check_roles(from);
  if (count > sharding.batch)
    refuse("the batch has {} examples, but train.batch is {}; raise that, or split the batch", count, sharding.batch);
  const int begin = std::min(sharding.rank * sharding.share, count);
  const int held = std::min(sharding.share, count - begin);
  const Shape given = from.input->example_shape();
  const int64_t steps = length_ && !given.empty() ? std::min(given[0], input_->example_shape()[0]) : 0;

  const auto take_role = [&](const char* role, const std::shared_ptr<GivenColumn>& own, const ColumnPtr& column,
                             float fallback) {
    if (!own) return;
    own->batch_size_ = count;
    own->first_held_ = begin;
    if (!column) return own->held_.assign(held, fallback);
    ValueRule rule = std::ranges::find(rules, ColumnPtr(own), &Rules::value_type::first)->second;
    if (own == length_) rule = ValueRule::index_below(static_cast<int>(steps) + 1, "the number of steps in the input");
    Shape expected = own->example_shape();
    const bool is_ragged = length_ && rule.per_step;
    if (is_ragged && steps > 0) expected[0] = steps;
    check_shape(*column, role, expected, rule.per_step);
    own->held_elements_ = column->example_elements();
    read_values(*column, first + begin, held, own->held_);
    check_examples(*column, rule, first + begin, own->held_,
                   is_ragged ? std::span(length_->held_) : std::span<float>());
  };
  take_role("length", length_, from.length, static_cast<float>(steps));
  take_role("input", input_, from.input, 0);
  take_role("target", target_, from.target, 0);
  take_role("weight", weight_, from.weight, 1);
}

}  // namespace lockstep
