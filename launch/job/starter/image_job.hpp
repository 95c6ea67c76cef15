#pragma once

#include <filesystem>
#include <string>

#include "runtime/formats/bytes/host_store.hpp"

namespace lockstep {

// `root` holds a folder for each class, or else `train` and other sets that do. Unless `labels` is empty,
// that table labels the images instead. The job is to be saved in `folder`.
std::string job_for_images(const std::filesystem::path& root, const std::filesystem::path& labels,
                           const std::filesystem::path& folder, HostStore& store);

}  // namespace lockstep
