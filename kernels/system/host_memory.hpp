// How much memory this process may take. Slurm and containers allow far less than the host has, and kill past that.
#pragma once

#include <cstddef>
#include <filesystem>
#include <optional>

namespace lockstep {

// The least that any cgroup of this process, or one above it, has left, if any has a limit. Page cache counts as
// free. `root` is where /proc and /sys are.
std::optional<size_t> cgroup_free_bytes(const std::filesystem::path& root = "/");

// That at this moment, and at most the host's memory.
size_t free_host_bytes();

}  // namespace lockstep
