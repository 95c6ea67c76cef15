// The numbers that stand for an image's levels. The training images fix their scale, and later ones are brought to it.
#pragma once

#include "runtime/data/schema/source.hpp"

namespace lockstep {

// Of evenly spread examples of a column, before its scale is applied.
struct LevelSample {
  explicit LevelSample(const Column& images);

  Levels levels() const;

  float least, greatest;
  bool is_whole = true;
};

// The same values under another scale, so that bytes stay bytes.
ColumnPtr with_scale(ColumnPtr column, float scale, bool is_standardized = false);

// Whether `fractions` are the bytes in `levels`, scaled to 0 to 1. Evenly spread examples decide.
bool is_scaled_from(const Column& fractions, const Column& levels);

// Lets training images [N, C, H, W] fix what the schema does not know of their levels yet.
void fix_levels(const Column& images, Schema& schema);
// An array of images at the training's scale. `notes` hears if its values decided that.
ColumnPtr at_trained_scale(const ColumnPtr& images, const Schema& schema, const ReadOptions& options, Names& notes);
// What the white of an image file is to the model. `file` is named if nobody can know.
float white_for(const Schema& schema, const ReadOptions& options, const std::filesystem::path& file);

}  // namespace lockstep
