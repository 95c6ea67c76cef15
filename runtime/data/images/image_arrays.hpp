// Arrays of images come with their channels first or last, and as levels or fractions. The model meets one form.
#pragma once

#include "runtime/data/schema/source.hpp"

namespace lockstep {

// [N, H, W, C] as [N, C, H, W].
ColumnPtr with_channels_first(ColumnPtr images);

// Brings the parts of one set to the training's form. Those of the training set also fix that form in the schema.
class ImageConformer {
 public:
  ImageConformer(Schema& schema, const ReadOptions& options, Names& notes);

  // What is no image stays as it is. A column that is not from a file has its channels first.
  ColumnPtr input(ColumnPtr column, bool is_from_file);
  // For a target from a file. `input` is its own, as input() returned it.
  ColumnPtr target(ColumnPtr column, const Column& input) const;

 private:
  ImageLayout layout_of(const Column& images) const;
  ImageLayout layout_of_target(const Shape& target, const Shape& input) const;

  Schema& schema_;
  const ReadOptions& options_;
  Names& notes_;
  bool is_training_;
  Shape trained_;                                     // [C, H, W], once it is known
  ImageLayout latest_layout_ = ImageLayout::unknown;  // of the latest input; unknown for image files
};

}  // namespace lockstep
