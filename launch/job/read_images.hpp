// data.images and data.augment.
#pragma once

#include "kernels/batch/augmentation.cuh"
#include "launch/job/section.hpp"
#include "runtime/data/source.hpp"

namespace lockstep {

ImageOptions read_image_options(const Entry& entry);
Augmentation read_augmentation(const Entry& entry);

}  // namespace lockstep
