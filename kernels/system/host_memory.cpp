#include "kernels/system/host_memory.hpp"

#include <unistd.h>

#include <algorithm>
#include <array>
#include <cstdint>
#include <fstream>
#include <map>
#include <sstream>
#include <string>

#include "kernels/core/device.hpp"

namespace lockstep {
namespace {

namespace fs = std::filesystem;

// The names of files, and of figures in memory.stat.
struct CgroupVersion {
  const char *file_system, *controller, *usage;
  std::array<const char*, 2> limits;
  std::array<const char*, 3> caches;
};

constexpr std::array<CgroupVersion, 2> kVersions{{{"cgroup",
                                                   "memory",
                                                   "memory.usage_in_bytes",
                                                   {"memory.limit_in_bytes", "hierarchical_memory_limit"},
                                                   {"total_active_file", "total_inactive_file", ""}},
                                                  {"cgroup2",
                                                   "",
                                                   "memory.current",
                                                   {"memory.max", "memory.high"},
                                                   {"active_file", "inactive_file", "slab_reclaimable"}}}};

constexpr size_t kUnlimited = size_t{1} << 62U;  // version 1 has a vast number for none

size_t physical_bytes() { return static_cast<size_t>(sysconf(_SC_PHYS_PAGES)) * sysconf(_SC_PAGESIZE); }

bool lists(const std::string& list, const std::string& name) {
  return ("," + list + ",").find("," + name + ",") != std::string::npos;
}

// Each line is ID:CONTROLLERS:PATH.
fs::path own_group(const fs::path& root, const CgroupVersion& version) {
  std::ifstream lines(root / "proc/self/cgroup");
  for (std::string id, controllers, path;
       std::getline(lines, id, ':') && std::getline(lines, controllers, ':') && std::getline(lines, path);) {
    if (lists(controllers, version.controller)) return path;
  }
  return {};
}

size_t free_in_group(const fs::path& folder, const CgroupVersion& version) {
  std::map<std::string, size_t> figures;
  size_t value = 0;
  std::ifstream statistics(folder / "memory.stat");
  for (std::string name; statistics >> name >> value;) figures[name] = value;
  for (const char* name : {version.usage, version.limits[0], version.limits[1]}) {
    if (std::ifstream(folder / name) >> value) figures[name] = value;  // "max" is no number
  }
  size_t limit = kUnlimited;
  for (const char* name : version.limits) limit = std::min(limit, figures.contains(name) ? figures[name] : limit);
  if (limit == kUnlimited) return limit;
  size_t used = figures[version.usage];
  for (const char* name : version.caches) used -= std::min(used, figures[name]);
  return limit - std::min(limit, used);
}

// A mount may show only a part of the tree, as in a container. Its line is:
// ID PARENT DEVICE PART FOLDER ... - TYPE SOURCE OPTIONS
size_t free_below_mount(const fs::path& root, const std::string& mount, const CgroupVersion& version) {
  std::string word, part, mounted, type, options;
  std::istringstream words(mount);
  words >> word >> word >> word >> part >> mounted;
  while (words >> word && word != "-") {
  }
  words >> type >> word >> options;
  if (type != version.file_system || !lists(options + ",", version.controller)) return kUnlimited;
  const fs::path below = own_group(root, version).lexically_relative(part);
  if (below.empty() || *below.begin() == "..") return kUnlimited;
  fs::path folder = root / fs::path(mounted).relative_path();
  size_t least = free_in_group(folder, version);
  for (const fs::path& name : below) least = std::min(least, free_in_group(folder /= name, version));
  return least;
}

}  // namespace

std::optional<size_t> cgroup_free_bytes(const fs::path& root) {
  size_t least = kUnlimited;
  std::ifstream mounts(root / "proc/self/mountinfo");
  for (std::string mount; std::getline(mounts, mount);) {
    for (const CgroupVersion& version : kVersions) least = std::min(least, free_below_mount(root, mount, version));
  }
  return least < kUnlimited ? std::optional(least) : std::nullopt;
}

size_t free_host_bytes() { return std::min(physical_bytes(), cgroup_free_bytes().value_or(kUnlimited)); }

// Without a reserve for the readers' own buffers, the process would be killed just before it could refuse.
size_t host_memory_bytes() {
  constexpr size_t kLargestReserve = size_t{512} << 20U;
  static const size_t kFree = free_host_bytes();
  return kFree - std::min(kFree / 4, kLargestReserve);
}

}  // namespace lockstep
