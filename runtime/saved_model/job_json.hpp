// The plain fields of a job that applying its model needs, as JSON. Its graphs are not among them.
#pragma once

#include <nlohmann/json_fwd.hpp>

#include "runtime/job/job.hpp"

namespace lockstep {

nlohmann::json fields_json(const Job& job);
// Throws nlohmann's errors for another structure.
Job read_fields(const nlohmann::json& json);

}  // namespace lockstep
