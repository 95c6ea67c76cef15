// Targets that are names.
#pragma once

#include <map>
#include <string_view>

#include "runtime/data/source.hpp"
#include "runtime/formats/array.hpp"

namespace lockstep {

constexpr size_t kMostClasses = 10'000;

// Numbers labels in the order in which they come.
class LabelCodes {
 public:
  // `source` is named if there are too many.
  int code_of(std::string_view label, const std::string& source);
  const Names& labels() const { return labels_; }

 private:
  Names labels_;
  std::map<std::string, int, std::less<>> codes_;
};

// One file's targets. If there are `labels`, the column holds indices into them.
struct Targets {
  ColumnPtr column{};
  Names labels{};
  bool are_names = false;  // even if they look like numbers, as folders are

  // Text is labels. So are numbers, if some of the `classes` are.
  static Targets of(Array array, const Names& classes);
  static Targets constant(const std::string& label, const Column& input);

  // Indices into `classes`, or numbers if there are no classes.
  ColumnPtr as_classes(const Names& classes) const;
};

// The labels in sorted order, or none if all targets are numbers.
Names classes_among(const std::vector<Targets>& all);

}  // namespace lockstep
