#include "runtime/preparation/pixel_targets.hpp"

#include <algorithm>

#include "kernels/core/error.hpp"
#include "runtime/data/image_files/mask_files.hpp"
#include "runtime/data/images/image_levels.hpp"
#include "runtime/preparation/regression_targets.hpp"

namespace lockstep {
namespace {

constexpr float kWhite = 255;

Standardization levels_to_fractions() { return {{0}, {kWhite}}; }

bool fits_unit(const HeadData& head, const Preparation& preparation) {
  return preparation.scales_targets || std::ranges::count(preparation.new_heads, head.name) > 0;
}

// Inherited weights keep the unit of their targets.
bool is_autoencoder(const HeadData& head, const Preparation& preparation) {
  const bool has_settled_unit = head.schema.is_inherited && !fits_unit(head, preparation) && head.loss.is_squared_error;
  return !has_settled_unit && has_levels_as_targets(head) && is_scaled_from(*head.train.input, *head.train.target);
}

// For weights that were trained on levels, and now get targets from 0 to 1.
void take_targets_as_fractions(Schema& schema) {
  schema.has_pixel_targets = false;
  if (schema.target_scaling == levels_to_fractions()) schema.target_scaling = {};
  for (double& mean : schema.target_scaling.mean) mean /= kWhite;
  for (double& deviation : schema.target_scaling.deviation) deviation /= kWhite;
}

bool takes_probabilities(const Loss& loss) {
  return loss.greatest_target == 1 && !loss.takes_classes && loss.ignore != static_cast<int>(kWhite);
}

// Files that show a mask in white on black.
bool has_white_masks(const HeadData& head) {
  constexpr int kLookedAt = 64;
  const ColumnPtr& target = head.train.target;
  if (!takes_probabilities(head.loss) || !target || as_mask_files(target->origin(0)) == nullptr) return false;
  for (int64_t example = 0; example < target->examples(); example += ceil_div(target->examples(), kLookedAt)) {
    if (std::ranges::any_of(target->values(example, 1), [](float level) { return level != 0 && level != kWhite; }))
      return false;
  }
  return has_levels_as_targets(head);
}

// Image tools save masks as 0 and 255, but 255 also marks void pixels.
void check_targets_are_no_levels(const HeadData& head) {
  const ColumnPtr& target = head.train.target;
  if (!takes_probabilities(head.loss)) return;
  if (!target || target->format().type != DType::u8 || target->format().scale != 1) return;
  if (LevelSample(*target).greatest == kWhite) {
    refuse(
        "{} holds values up to 255, but {} takes targets from 0 to 1; divide them by 255, or give the loss `ignore: "
        "255` if that marks what to leave out",
        target->name(), head.loss.name);
  }
}

}  // namespace

bool has_levels_as_targets(const HeadData& head) {
  const ColumnPtr& target = head.train.target;
  const bool takes_fractions =
      head.loss.is_squared_error || (head.loss.greatest_target == 1 && !head.loss.takes_classes);
  if (head.schema.format == 1 || !head.schema.has_pixels || !takes_fractions || !target ||
      target->format().shape.size() < 3)
    return false;
  const LevelSample sample(*target);
  return sample.is_whole && sample.levels() == Levels::bytes;
}

void settle_targets(const HeadData& head, const Preparation& preparation) {
  Schema& schema = head.schema;
  const ColumnPtr& target = head.train.target;
  if (schema.has_pixel_targets && !has_levels_as_targets(head)) take_targets_as_fractions(schema);
  const bool were_scaled = preparation.scales_byte_targets && has_levels_as_targets(head) &&
                           target->format().type == DType::u8 && target->format().shape.size() == 4;
  if (were_scaled || has_white_masks(head) || is_autoencoder(head, preparation)) schema.has_pixel_targets = true;
  if (!schema.has_pixel_targets) check_targets_are_no_levels(head);
  if (fits_unit(head, preparation)) fit_targets(head, preparation.standardize);
  if (schema.has_pixel_targets && head.loss.is_squared_error && !schema.target_scaling)
    schema.target_scaling = levels_to_fractions();
}

DataSet with_scaled_pixel_targets(const Schema& schema, DataSet set) {
  if (!set.target || set.target->format().is_standardized) return set;
  const float to_levels = LevelSample(*set.target).levels() <= Levels::fractions ? kWhite : 1;
  const bool is_plain = !schema.target_scaling || schema.target_scaling == levels_to_fractions();
  set.target = with_scale(set.target, is_plain ? to_levels / kWhite : to_levels, is_plain);
  return schema.target_scaling.apply_to_targets(set);
}

}  // namespace lockstep
