#include "runtime/inference/predictions/output_arrays.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <cmath>

#include "runtime/preparation/preparation.hpp"

namespace lockstep {
namespace {

Job without_means(Job job, const Names& heads) {
  for (const std::string& head : heads) std::ranges::fill(job.schema.of_head(head).target_scaling.mean, 0);
  return job;
}

// What each of a head's `count` outputs stands for, if that is known.
Names meanings_of(const Head& head, const Schema& schema, const OutputChoice& choice, int64_t count) {
  const Names& classes = schema.classes;
  if (count == 1 && classes.size() == 2) return {classes[1]};
  if (std::ssize(classes) == count) return classes;
  const auto columns = choice.target_columns.find(head.name);
  const bool has_one_each = columns != choice.target_columns.end() && std::ssize(columns->second) == count;
  // One column of classes does not say which of them an output is for.
  return has_one_each && (count > 1 || !head.loss.probabilities) ? columns->second : Names{};
}

OutputArray output_array(const Head& head, const Schema& schema, const OutputChoice& choice, const Shape& shape) {
  OutputArray array{head.name.empty() ? "output" : head.name, shape};
  const bool has_steps = shape.size() == 3;
  const Names meanings = shape.size() == 2 || has_steps ? meanings_of(head, schema, choice, shape.back()) : Names{};
  const std::string prefix = head.name.empty() ? "" : head.name + "_";
  const bool is_lone = !head.name.empty() && array.row_elements() == 1 && schema.classes.empty();
  array.column_name = [=, name = array.name](int64_t i) {
    if (is_lone) return name;
    if (meanings.empty()) return fmt::format("{}_{}", name, i);
    const std::string meaning = prefix + meanings[i % std::ssize(meanings)];
    return has_steps ? fmt::format("{}_{}", meaning, i / std::ssize(meanings)) : meaning;
  };
  return array;
}

// The rows of examples that only hold a place become NaN.
void blank_out(std::vector<float>& rows, const std::vector<float>& is_blank) {
  const size_t size = rows.size() / is_blank.size();
  for (size_t example = 0; example < is_blank.size(); ++example) {
    if (is_blank[example] != 0) std::ranges::fill(std::span(rows).subspan(example * size, size), NAN);
  }
}

}  // namespace

Names wide_heads_of(const Job& job) {
  Names heads = job.head_names();
  std::erase_if(heads, [&](const auto& head) { return !job.schema.of_head(head).target_scaling.outgrows_float32(); });
  return heads;
}

OutputArrays::OutputArrays(const Rank& rank, const Job& job, const DataSet& set, const OutputChoice& choice,
                           const Names& wide_heads)
    : job_(job),
      blank_(set.blank),
      on_device_(without_means(job, wide_heads)),
      predictor_(rank, on_device_, choice.losses ? standardized(job.schema, set) : set, choice.probabilities,
                 choice.losses) {
  const std::vector<Head> heads = job.all_heads();
  if (!choice.outputs) skipped_ = heads.size();
  for (size_t i = skipped_; i < heads.size(); ++i) {
    arrays_.push_back(output_array(heads[i], job.schema.of_head(heads[i].name), choice, predictor_.shape(i)));
    if (std::ranges::count(wide_heads, heads[i].name) > 0) arrays_.back().type = OutputArray::Type::float64;
  }
  for (const std::string& head : predictor_.heads_with_losses()) {
    std::string name = head.empty() ? "loss" : head + "_loss";
    arrays_.push_back({.name = name, .shape = {set.examples()}, .column_name = [=](int64_t) { return name; }});
  }
}

// Adds the targets' mean in float64 to the outputs [count, ...] of the examples from `first`. Padded steps stay 0.
std::vector<double> OutputArrays::with_mean(Predictor::Rows rows, int64_t first, size_t head) const {
  const Schema& schema = job_.schema.of_head(job_.head_names()[head]);
  const std::vector<double>& mean = schema.target_scaling.mean;
  const Shape& shape = arrays_[head].shape;
  const int64_t size = arrays_[head].row_elements();
  const int64_t pixels = shape.size() == 4 && schema.layout != ImageLayout::channels_last ? shape[2] * shape[3] : 1;
  const ColumnPtr length = shape.size() == 3 ? predictor_.lengths(head) : nullptr;
  const std::vector<float> lengths = length ? length->values(first, std::ssize(rows) / size) : std::vector<float>{};
  std::vector<double> sums(rows.begin(), rows.end());
  for (int64_t i = 0; !mean.empty() && i < std::ssize(sums); ++i) {
    if (!length || i % size < static_cast<int64_t>(lengths[i / size]) * shape[2])
      sums[i] += mean[i / pixels % mean.size()];
  }
  return sums;
}

void OutputArrays::run(const Take& take, const std::function<bool()>& wants_stop) {
  int64_t done = 0;
  const auto convert = [&](const std::vector<Predictor::Rows>& outputs) {
    const int64_t count = std::ssize(outputs[skipped_]) / arrays_[0].row_elements();
    std::vector<std::vector<float>> blanked(arrays_.size());
    std::vector<std::vector<double>> wide(arrays_.size());
    std::vector<RowWriter::Rows> rows;
    for (size_t i = 0; i < arrays_.size(); ++i) {
      Predictor::Rows values = outputs[skipped_ + i];
      if (blank_) {
        blanked[i].assign(values.begin(), values.end());
        blank_out(blanked[i], blank_->values(done, count));
        values = blanked[i];
      }
      if (arrays_[i].type == OutputArray::Type::float64) wide[i] = with_mean(values, done, i);
      rows.push_back(wide[i].empty() ? std::as_bytes(values) : std::as_bytes(std::span(wide[i])));
    }
    take(rows);
    done += count;
  };
  predictor_.run_heads(convert, 1, wants_stop);
}

}  // namespace lockstep
