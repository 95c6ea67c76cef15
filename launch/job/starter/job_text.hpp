// The parts of a starting job's text that all kinds of data share.
#pragma once

#include <filesystem>
#include <string>

#include "launch/job/starter/head.hpp"

namespace lockstep {

std::string as_yaml(const std::string& text);
std::string as_yaml(const Names& names);
// As a job in `folder` names it.
std::string path_as_yaml(const std::filesystem::path& path, const std::filesystem::path& folder);

// As comments.
std::string guesses_text(const Names& guesses);
// The line of `data.valid`; none for too few examples.
std::string held_out_share(int examples);
// The layers from the body on, and all later sections.
std::string recipe(const std::string& body, const std::string& last_layer, const DraftHead& head, int examples);
std::string dense_layer(const DraftHead& head);

}  // namespace lockstep
