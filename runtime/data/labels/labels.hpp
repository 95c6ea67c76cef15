// Targets that are names.
#pragma once

#include <map>
#include <string_view>

#include "runtime/data/schema/source.hpp"
#include "runtime/formats/arrays/array.hpp"

namespace lockstep {

constexpr size_t kMostClasses = 10'000;

// Numbers labels in the order in which they come.
class LabelCodes {
 public:
  // `source` is named if there are too many.
  explicit LabelCodes(std::string source) : source_(std::move(source)) {}

  int code_of(std::string_view label);
  const Names& labels() const { return labels_; }

 private:
  std::string source_;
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
  // Of an array with one value per example.
  static Targets coded(const Array& array);
  static Targets constant(const std::string& label, const Column& input);

  // Indices into the schema's classes, or numbers if there are none. A label such as NA, unless it is one of the
  // classes, becomes NaN if its example is to be dropped, and is refused otherwise.
  ColumnPtr as_classes(const Schema& schema, const ReadOptions& options) const;
};

// The labels in sorted order, or none if all targets are numbers. `notes` hears of spellings that were joined.
Names classes_among(const std::vector<Targets>& all, int format, Names& notes);

}  // namespace lockstep
