#include "runtime/data/labels/labels.hpp"

#include <algorithm>
#include <cmath>
#include <iterator>
#include <set>

#include "kernels/core/error.hpp"
#include "runtime/data/columns/array_file.hpp"
#include "runtime/data/columns/views.hpp"
#include "runtime/data/labels/spellings.hpp"
#include "runtime/formats/words/names.hpp"
#include "runtime/formats/words/numbers.hpp"

namespace lockstep {
namespace {

bool is_numeric(const std::string& label) { return !std::isnan(parse_number(label)); }

bool marks_gap(const std::string& label, int format) { return format == 1 ? label.empty() : is_gap(label); }

class Recoded : public ExactColumn {
 public:
  Recoded(ColumnPtr codes, std::vector<double> meanings)
      : ExactColumn({codes->name(), codes->format().shape}), codes_(std::move(codes)), meanings_(std::move(meanings)) {}

  void read_exact(int64_t first, int64_t count, double* out) const override {
    codes_->read_exact(first, count, out);
    recode(std::span(out, count));
  }

  void pick_exact(std::span<const int> examples, double* out) const override {
    codes_->pick_exact(examples, out);
    recode(std::span(out, examples.size()));
  }

  void prefetch(int64_t example) const override { codes_->prefetch(example); }

 private:
  void recode(std::span<double> values) const {
    for (double& value : values) value = meanings_[static_cast<size_t>(value)];
  }

  ColumnPtr codes_;
  std::vector<double> meanings_;
};

double class_of(const std::string& label, const Names& classes, int ignored, const std::string& source) {
  const double number = parse_number(label);
  if (classes.empty() && !std::isnan(number)) return number;
  if (classes.empty()) refuse("{} has the label {}, but the training targets are numbers", source, shown(label));
  if (const auto found = find_value(classes, label)) return static_cast<double>(*found);
  if (number == ignored && (ignored < 0 || ignored >= std::ssize(classes))) return number;
  const bool is_index = number >= 0 && number < static_cast<double>(classes.size()) && number == std::floor(number);
  if (is_index && std::ranges::none_of(classes, is_numeric)) return number;
  refuse("{} has the label {}, but the classes are {}; mend it, or list all classes in data.classes", source,
         shown(label), listed(classes));
}

}  // namespace

int LabelCodes::code_of(std::string_view label) {
  if (const auto found = codes_.find(label); found != codes_.end()) return found->second;
  if (labels_.size() == kMostClasses)
    refuse("{} is past the limit of {} different labels; is it the right target, or else text for `ignore`?", source_,
           kMostClasses);
  const auto code = static_cast<int>(labels_.size());
  codes_[labels_.emplace_back(label)] = code;
  return code;
}

Targets Targets::of(Array array, const Names& classes) {
  const Shape& shape = array.header.shape;
  const bool is_one_each = !shape.empty() && shape[0] > 0 && element_count(shape) == shape[0];
  if (!is_one_each || !(array.header.encoding.is_text() || std::ranges::any_of(classes, is_numeric)))
    return {column_of(std::move(array))};
  return coded(array);
}

Targets Targets::coded(const Array& array) {
  const Shape& shape = array.header.shape;
  LabelCodes known(array.name);
  std::vector<float> codes(shape[0]);
  for (int64_t i = 0; i < shape[0]; ++i) codes[i] = static_cast<float>(known.code_of(array.text(i)));
  return {array_in_memory({shape[0]}, std::move(codes), array.name), known.labels()};
}

Targets Targets::constant(const std::string& label, const Column& input) {
  return {array_in_memory({input.examples()}, std::vector<float>(input.examples()), input.name()), {label}};
}

ColumnPtr Targets::as_classes(const Schema& schema, const ReadOptions& options) const {
  if (labels.empty()) return column;
  const bool are_numbers = schema.format > 1 && std::ranges::all_of(schema.classes, is_numeric);
  std::vector<double> meanings;
  meanings.reserve(labels.size());
  for (const std::string& label : labels) {
    const bool is_missing = (are_numbers ? is_gap_among_numbers(label) : marks_gap(label, schema.format)) &&
                            std::ranges::count(schema.classes, label) == 0;
    if (is_missing && !options.missing.drops_unlabelled()) {
      const std::vector<float> codes = column->values(0, column->examples());
      refuse("{}: the label at index [{}] {}; mend it, set data.missing to drop, or list all classes in data.classes",
             column->name(), std::ranges::find(codes, static_cast<float>(meanings.size())) - codes.begin(),
             label.empty() ? "is empty" : fmt::format("is {}, which marks a gap", shown(label)));
    }
    meanings.push_back(is_missing ? NAN : class_of(label, schema.classes, options.ignored_class, column->name()));
  }
  return std::make_shared<Recoded>(column, std::move(meanings));
}

Names classes_among(const std::vector<Targets>& all, int format, Names& notes) {
  const bool are_names = std::ranges::any_of(all, &Targets::are_names);
  std::set<std::string> sorted;
  const Targets* numeric = nullptr;
  for (const Targets& targets : all) {
    const auto is_class = [&](const std::string& label) { return targets.are_names || !marks_gap(label, format); };
    std::ranges::copy_if(targets.labels, std::inserter(sorted, sorted.end()), is_class);
    const bool has_only_gaps = !targets.labels.empty() && std::ranges::none_of(targets.labels, is_class);
    const auto is_text = [&](const std::string& label) { return is_class(label) && !is_numeric(label); };
    if (!targets.are_names && !has_only_gaps && std::ranges::none_of(targets.labels, is_text)) numeric = &targets;
  }
  if (!are_names && std::ranges::all_of(sorted, is_numeric)) return {};
  Names classes(sorted.begin(), sorted.end());
  const auto count_labels = [&] {
    Counts counts;
    for (const Targets& targets : all) {
      if (!targets.labels.empty()) count_spellings(*targets.column, 0, targets.labels, counts);
    }
    return counts;
  };
  if (format > 1) classes = without_respellings(classes, count_labels, "the labels", notes);
  if (numeric != nullptr) {
    refuse("the targets of {} are numbers, but other labels are {}; list the classes in data.classes",
           numeric->column->name(), listed(classes));
  }
  if (classes.size() > kMostClasses) refuse("the labels are past the limit of {} classes", kMostClasses);
  return classes;
}

}  // namespace lockstep
