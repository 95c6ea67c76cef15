// The keys of `data` that concern images.
#pragma once

#include "kernels/batch/augmentation.cuh"
#include "launch/job/yaml/section.hpp"
#include "runtime/data/schema/source.hpp"

namespace lockstep {

ImageOptions read_image_options(const Entry& entry);
Augmentation read_augmentation(const Entry& entry);
ImageLayout read_layout(const Entry& entry);

// The layout and the levels of the training images, among the keys of data.fitted.
void read_image_form(Section& keys, Schema& schema);
void add_image_form(YAML::Node& fitted, const Schema& schema);

}  // namespace lockstep
