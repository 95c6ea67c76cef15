// A job file as YAML, whatever its keys mean.
#pragma once

#include "launch/job/yaml/section.hpp"

namespace lockstep {

// Each override is `key.key=value`.
Entry parse_job(const std::filesystem::path& file, const std::vector<std::string>& overrides);
// The overrides alone, as a job that has no other keys.
Entry parse_overrides(const std::vector<std::string>& overrides);
// Without aliases, and such that parse_job() reads the same bytes again.
std::string yaml_text(const YAML::Node& node);
// The same for a run's whole job. Refuses one that parse_job() would not take, and names `file` then.
std::string text_of_job(const Entry& root, const std::filesystem::path& file);

}  // namespace lockstep
