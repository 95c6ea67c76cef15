// Which environment variables belong to a job, and which to one host or one process.
#pragma once

#include <map>
#include <string>

#include "comm/world/world.hpp"

namespace lockstep {

using Environment = std::map<std::string, std::string>;

Environment own_environment();

// Whether ranks on other hosts should get this variable from the command that starts them.
bool belongs_to_job(const std::string& name);

// Whether this variable ties a process to the launcher that started it.
bool belongs_to_launcher(const std::string& name);

// Collective. Refuses ranks whose NCCL settings conflict, since NCCL itself would hang or sum wrongly.
void check_nccl_settings_agree(const World& world);

}  // namespace lockstep
