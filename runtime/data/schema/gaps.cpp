#include "runtime/data/schema/gaps.hpp"

#include <algorithm>
#include <cmath>
#include <utility>

#include "kernels/core/error.hpp"
#include "runtime/data/columns/views.hpp"

namespace lockstep {
namespace {

class Filled : public ExactColumn {
 public:
  Filled(ColumnPtr raw, std::vector<double> means)
      : ExactColumn({raw->name(), raw->format().shape}), raw_(std::move(raw)), means_(std::move(means)) {}

  void read_exact(int64_t first, int64_t count, double* out) const override {
    raw_->read_exact(first, count, out);
    fill(std::span(out, count * example_elements()));
  }

  void pick_exact(std::span<const int> examples, double* out) const override {
    raw_->pick_exact(examples, out);
    fill(std::span(out, examples.size() * example_elements()));
  }

  Origin origin(int64_t example) const override { return raw_->origin(example); }

 private:
  void fill(std::span<double> values) const {
    for (size_t at = 0; at < values.size(); at += means_.size()) {
      for (size_t i = 0; i < means_.size(); ++i)
        values[at + i] = std::isfinite(values[at + i]) ? values[at + i] : means_[i];
    }
  }

  ColumnPtr raw_;
  std::vector<double> means_;
};

class Blanked : public ExactColumn {
 public:
  Blanked(ColumnPtr raw, std::shared_ptr<const std::vector<float>> is_blank)
      : ExactColumn({raw->name(), raw->format().shape}), raw_(std::move(raw)), is_blank_(std::move(is_blank)) {}

  void read_exact(int64_t first, int64_t count, double* out) const override {
    raw_->read_exact(first, count, out);
    for (int64_t i = 0; i < count; ++i) {
      if ((*is_blank_)[first + i] != 0) std::fill_n(out + i * example_elements(), example_elements(), 0.0);
    }
  }

  Origin origin(int64_t example) const override { return raw_->origin(example); }

 private:
  ColumnPtr raw_;
  std::shared_ptr<const std::vector<float>> is_blank_;
};

// Steps past its length do not count.
bool has_gap(const Column& column, const ColumnPtr& length, int example) {
  const std::vector<float> values = column.values(example, 1);
  const Shape& shape = column.format().shape;
  const float steps = length && shape.size() > 1 ? length->values(example, 1)[0] : NAN;
  const int64_t valid = steps >= 0 && steps <= static_cast<float>(shape[1])
                            ? static_cast<int64_t>(steps) * (std::ssize(values) / shape[1])
                            : std::ssize(values);
  return !std::all_of(values.begin(), values.begin() + valid, [](float value) { return std::isfinite(value); });
}

std::vector<ColumnPtr> unpadded_targets_and_weights(const DataSet& set) {
  std::vector<ColumnPtr> columns;
  for (const std::string& head : set.target_names()) {
    const DataSet part = set.of_head(head);
    const bool may_be_padded = part.input->format().shape.size() > 2 || part.length;
    for (const ColumnPtr& column : {part.target, part.weight}) {
      if (column && (column->example_elements() == 1 || !may_be_padded)) columns.push_back(column);
    }
  }
  return columns;
}

}  // namespace

DataSet without_unlabelled(const DataSet& set, Names& notes) {
  std::vector<bool> is_dropped(set.examples());
  const Column* first_faulty = nullptr;
  for (const ColumnPtr& column : unpadded_targets_and_weights(set)) {
    const std::vector<float> values = column->values(0, column->examples());
    for (size_t i = 0; i < values.size(); ++i) {
      if (!std::isnan(values[i])) continue;
      is_dropped[i / column->example_elements()] = true;
      if (first_faulty == nullptr) first_faulty = column.get();
    }
  }
  if (first_faulty == nullptr) return set;
  std::vector<int> kept;
  for (int example = 0; example < set.examples(); ++example) {
    if (!is_dropped[example]) kept.push_back(example);
  }
  if (kept.empty()) refuse("{} leaves no example: each lacks its target or its weight", first_faulty->name());
  notes.push_back(fmt::format("{} has gaps; dropped {} example(s) without a target or a weight", first_faulty->name(),
                              set.examples() - std::ssize(kept)));
  return select(set, std::move(kept));
}

DataSet with_blanks(const DataSet& set, const std::vector<int>& examples, Names& notes) {
  std::vector<std::pair<ColumnPtr, ColumnPtr>> checked;  // each with its lengths
  for (const std::string& name : set.input_names()) {
    if (const DataSet part = set.of_input(name); !part.has_gaps) checked.emplace_back(part.input, part.length);
  }
  for (const ColumnPtr& column : unpadded_targets_and_weights(set)) checked.emplace_back(column, nullptr);
  const auto is_blank = std::make_shared<std::vector<float>>(set.examples());
  for (const int example : examples) {
    const auto has_one = [&](const auto& one) { return has_gap(*one.first, one.second, example); };
    (*is_blank)[example] = std::ranges::any_of(checked, has_one) ? 1 : 0;
  }
  const auto count = std::ranges::count(*is_blank, 1.0F);
  if (count == 0) return set;
  notes.push_back(fmt::format("{}: {} row(s) outside data.select have gaps, and get no prediction", set.name(), count));
  DataSet blanked = set.transformed([&](const ColumnPtr& column) -> ColumnPtr {
    if (std::ranges::count(checked, column, &std::pair<ColumnPtr, ColumnPtr>::first) == 0) return column;
    return std::make_shared<Blanked>(column, is_blank);
  });
  blanked.blank = array_in_memory({set.examples()}, *is_blank, set.name());
  return blanked;
}

const std::vector<double>& means_of(const Schema& schema) {
  return schema.scaling ? schema.scaling.mean : schema.means;
}

DataSet with_gaps_filled(DataSet set, const Schema& schema) {
  if (!std::exchange(set.has_gaps, false)) return set;
  const std::vector<double>& means = means_of(schema);
  if (means.empty() && !schema.name.empty()) return set;  // tokens beside other inputs, whose gaps are refused
  if (means.empty())
    refuse("the run has kept no means to fill the gaps of {} with; set data.missing to {{fill: NUMBER}}",
           set.input->name());
  const Shape& shape = set.input->format().shape;
  if (const int64_t features = shape.size() > 1 ? shape.back() : 1; features != std::ssize(means))
    refuse("{} has {} features, but the training set had {}", set.input->name(), features, means.size());
  set.input = std::make_shared<Filled>(set.input, means);
  return set;
}

}  // namespace lockstep
