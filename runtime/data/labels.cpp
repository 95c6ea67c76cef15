#include "runtime/data/labels.hpp"

#include <algorithm>
#include <cmath>
#include <set>

#include "kernels/core/error.hpp"
#include "runtime/data/array_file.hpp"
#include "runtime/data/views.hpp"
#include "runtime/formats/names.hpp"
#include "runtime/formats/numbers.hpp"

namespace lockstep {
namespace {

bool is_numeric(const std::string& label) { return !std::isnan(parse_number(label)); }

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

double class_of(const std::string& label, const Names& classes, const std::string& source) {
  const double number = parse_number(label);
  if (classes.empty() && !std::isnan(number)) return number;
  if (classes.empty()) refuse("{} has the label {}, but the training targets are numbers", source, shown(label));
  if (const auto found = find_name(classes, label, "the list of classes")) return static_cast<double>(*found);
  const auto equal = std::ranges::find(classes, number, [](const std::string& name) { return parse_number(name); });
  if (equal != classes.end()) return static_cast<double>(equal - classes.begin());
  const bool is_index = number >= 0 && number < static_cast<double>(classes.size()) && number == std::floor(number);
  if (is_index && std::ranges::none_of(classes, is_numeric)) return number;
  refuse("{} has the label {}, but the classes are {}; mend it, or list all classes in data.classes", source,
         shown(label), listed(classes));
}

}  // namespace

int LabelCodes::code_of(std::string_view label, const std::string& source) {
  if (const auto found = codes_.find(label); found != codes_.end()) return found->second;
  if (labels_.size() == kMostClasses)
    refuse("{} is past the limit of {} different labels; is the target the right column?", source, kMostClasses);
  const auto code = static_cast<int>(labels_.size());
  codes_[labels_.emplace_back(label)] = code;
  return code;
}

Targets Targets::of(Array array, const Names& classes) {
  const Shape& shape = array.header.shape;
  const bool is_one_each = !shape.empty() && shape[0] > 0 && element_count(shape) == shape[0];
  if (!is_one_each || !(array.header.encoding.is_text() || std::ranges::any_of(classes, is_numeric)))
    return {column_of(std::move(array))};
  LabelCodes known;
  std::vector<float> codes(shape[0]);
  for (int64_t i = 0; i < shape[0]; ++i) {
    const std::string label = array.text(i);
    if (label.empty()) refuse("{}: the label at index [{}] is empty; mend or remove that example", array.name, i);
    codes[i] = static_cast<float>(known.code_of(label, array.name));
  }
  return {array_in_memory({shape[0]}, std::move(codes), array.name), known.labels()};
}

Targets Targets::constant(const std::string& label, const Column& input) {
  return {array_in_memory({input.examples()}, std::vector<float>(input.examples()), input.name()), {label}};
}

ColumnPtr Targets::as_classes(const Names& classes) const {
  if (labels.empty()) return column;
  std::vector<double> meanings;
  meanings.reserve(labels.size());
  for (const std::string& label : labels) meanings.push_back(class_of(label, classes, column->name()));
  return std::make_shared<Recoded>(column, std::move(meanings));
}

Names classes_among(const std::vector<Targets>& all) {
  std::set<std::string> sorted;
  const Targets* numeric = nullptr;
  for (const Targets& targets : all) {
    sorted.insert(targets.labels.begin(), targets.labels.end());
    if (!targets.are_names && std::ranges::all_of(targets.labels, is_numeric)) numeric = &targets;
  }
  if (std::ranges::none_of(all, &Targets::are_names) && std::ranges::all_of(sorted, is_numeric)) return {};
  Names classes(sorted.begin(), sorted.end());
  if (numeric != nullptr) {
    refuse("the targets of {} are numbers, but other labels are {}; list the classes in data.classes",
           numeric->column->name(), listed(classes));
  }
  if (classes.size() > kMostClasses) refuse("the labels are past the limit of {} classes", kMostClasses);
  return classes;
}

}  // namespace lockstep
