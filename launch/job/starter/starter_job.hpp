#pragma once

#include <filesystem>
#include <string>

namespace lockstep {

// The text of a commented job for `data`, a file or a folder of images, to be saved in `folder`. `target` is a column,
// a key or a file; if it is empty, it is guessed.
std::string starter_job(const std::filesystem::path& data, const std::string& target,
                        const std::filesystem::path& folder);

}  // namespace lockstep
