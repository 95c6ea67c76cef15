#include "comm/world/environment.hpp"

#include <fmt/format.h>
#include <fnmatch.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <span>
#include <sstream>
#include <string_view>

#include "kernels/core/error.hpp"

namespace lockstep {
namespace {

// What libraries read. mpirun itself passes on OMPI_*.
constexpr std::array kOfJob{"LOCKSTEP_*", "PATH",   "LD_LIBRARY_PATH", "LD_PRELOAD",   "XDG_CACHE_HOME",
                            "NCCL_*",     "CUDA_*", "CUDNN_*",         "CUBLAS*",      "NVIDIA_TF32_OVERRIDE",
                            "UCX_*",      "FI_*",   "OFI_*",           "SHARP_*",      "RDMAV_*",
                            "OMP_*",      "HDF5_*", "OPENBLAS_*",      "?SAN_OPTIONS", "UBSAN_OPTIONS"};
constexpr std::array kOfOneHost{"NCCL_HOSTID", "CUDA_VISIBLE_DEVICES", "CUDA_MPS_*"};

// They describe a host's hardware or files, or what its ranks log.
constexpr std::array kNcclMayDiffer{
    "NCCL_HOSTID",     "NCCL_DEBUG*",   "NCCL_*IFNAME",         "NCCL_IB_HCA",   "NCCL_IB_GID_*", "NCCL_IB_ADDR_RANGE",
    "NCCL_*_FILE",     "NCCL_*_DIR",    "NCCL_*PATH",           "NCCL_HOME",     "NCCL_ROOT",     "NCCL_*VERSION",
    "NCCL_PROFILER_*", "NCCL_RAS_ADDR", "NCCL_SET_THREAD_NAME", "NCCL_*AFFINITY"};

bool matches(const std::string& name, std::span<const char* const> patterns) {
  return std::ranges::any_of(patterns, [&](const char* pattern) { return fnmatch(pattern, name.c_str(), 0) == 0; });
}

void add_assignment(Environment& variables, std::string_view assignment) {
  if (const size_t equals = assignment.find('='); equals != std::string_view::npos)
    variables.emplace(assignment.substr(0, equals), assignment.substr(equals + 1));
}

std::string shown(const Environment& variables, const std::string& name) {
  return variables.contains(name) ? fmt::format("'{}'", variables.at(name)) : "not set";
}

}  // namespace

Environment own_environment() {
  Environment variables;
  for (char* const* entry = environ; *entry != nullptr; ++entry) add_assignment(variables, *entry);
  return variables;
}

bool belongs_to_job(const std::string& name) { return matches(name, kOfJob) && !matches(name, kOfOneHost); }

bool belongs_to_launcher(const std::string& name) {
  return matches(name, std::array{"PMI_*", "PMIX_*", "SLURM_MPI_TYPE"}) &&
         !matches(name, std::array{"PMIX_MCA_*", "PMIX_*PREFIX"});
}

void check_nccl_settings_agree(const World& world) {
  Environment mine = own_environment();
  std::erase_if(mine, [](const auto& entry) {
    return !entry.first.starts_with("NCCL_") || matches(entry.first, kNcclMayDiffer);
  });
  std::string assignments;
  for (const auto& [name, value] : mine) assignments += fmt::format("{}={}{}", name, value, '\0');
  world.broadcast_resizing(assignments);
  world.together([&] {
    Environment roots;
    std::istringstream entries(assignments);
    for (std::string entry; std::getline(entries, entry, '\0');) add_assignment(roots, entry);
    Environment either = mine;
    either.insert(roots.begin(), roots.end());
    std::vector<std::string> conflicts;
    for (const auto& [name, value] : either) {
      if (shown(mine, name) != shown(roots, name))
        conflicts.push_back(
            fmt::format("{} is {} here, but {} on rank 0", name, shown(mine, name), shown(roots, name)));
    }
    if (!conflicts.empty()) {
      refuse("the ranks' NCCL settings conflict: {}. Give all ranks the same, as with mpirun's -x NAME",
             fmt::join(conflicts, "; "));
    }
  });
}

}  // namespace lockstep
