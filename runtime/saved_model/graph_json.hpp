// Saved graphs as JSON. nlohmann finds these by their names.
#pragma once

#include <nlohmann/json_fwd.hpp>

#include "runtime/saved_model/saved_function.hpp"

namespace lockstep {

void to_json(nlohmann::json& json, const SavedFunction& function);
// Refuses an operation that this version lacks. Throws nlohmann's errors for another structure.
void from_json(const nlohmann::json& json, SavedFunction& function);

}  // namespace lockstep
