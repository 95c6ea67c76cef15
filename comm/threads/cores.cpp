#include "comm/threads/cores.hpp"

#include <fmt/format.h>
#include <sched.h>
#include <unistd.h>

#include <algorithm>
#include <cerrno>
#include <cstdlib>
#include <cstring>
#include <filesystem>
#include <fstream>
#include <sstream>
#include <vector>

#include "comm/world/launcher.hpp"
#include "kernels/core/error.hpp"

namespace lockstep {
namespace {

// Empty if it cannot be told.
Cores cores_of(pid_t process) {
  Cores cores;
  cpu_set_t mask;
  if (sched_getaffinity(process, sizeof(mask), &mask) != 0) return cores;
  for (int core = 0; core < CPU_SETSIZE; ++core) {
    if (CPU_ISSET(core, &mask)) cores.insert(core);
  }
  return cores;
}

Cores cores_listed_in(const std::string& file) {
  std::string list;
  std::ifstream(file) >> list;
  return parse_cores(list);
}

bool should_widen(const Cores& bound) {
  if (bound.empty() || std::getenv("OMPI_COMM_WORLD_SIZE") == nullptr) return false;
  const bool by_default = std::getenv("OMPI_MCA_orte_bound_at_launch") != nullptr &&
                          std::getenv("OMPI_MCA_hwloc_base_binding_policy") == nullptr;
  const Cores one_core =
      cores_listed_in(fmt::format("/sys/devices/system/cpu/cpu{}/topology/thread_siblings_list", *bound.begin()));
  return by_default || bound.size() == 1 || bound == one_core;
}

bool may_move() { return number_in_environment("LOCKSTEP_BIND", 1) != 0; }

bool move_thread(pid_t thread, const Cores& cores) {
  cpu_set_t mask;
  CPU_ZERO(&mask);
  for (const int core : cores) CPU_SET(core, &mask);
  return sched_setaffinity(thread, sizeof(mask), &mask) == 0;
}

void move_all_threads(const Cores& cores) {
  for (const auto& thread : std::filesystem::directory_iterator("/proc/self/task")) {
    if (!move_thread(std::stoi(thread.path().filename()), cores) && errno != ESRCH)
      fail("cannot move to cores {}: {}; set LOCKSTEP_BIND=0", to_text(cores), std::strerror(errno));
  }
}

}  // namespace

Cores parse_cores(const std::string& list) {
  Cores cores;
  std::istringstream in(list);
  for (int first = 0; in >> first; in.ignore()) {
    int last = first;
    if (in.peek() == '-') in.ignore() >> last;
    for (int core = first; core <= last; ++core) cores.insert(core);
  }
  return cores;
}

std::string to_text(const Cores& cores) {
  std::vector<std::string> runs;
  for (const int first : cores) {
    if (cores.contains(first - 1)) continue;
    int last = first;
    while (cores.contains(last + 1)) ++last;
    runs.push_back(last == first ? fmt::to_string(first) : fmt::format("{}-{}", first, last));
  }
  return fmt::to_string(fmt::join(runs, ","));
}

Cores choose_cores(const Cores& allowed, const Cores& near) {
  Cores both;
  std::ranges::set_intersection(allowed, near, std::inserter(both, both.end()));
  return both.size() >= 2 ? both : allowed;
}

Cores current_cores() { return cores_of(0); }

Cores allowed_cores() {
  Cores allowed = current_cores();
  if (should_widen(allowed)) allowed.merge(cores_of(getppid()));
  return allowed;
}

// A thread that may not move is only slower.
BorrowedCores::BorrowedCores(const Cores& cores) {
  if (cores == own_ || !may_move() || !move_thread(0, cores)) own_.clear();
}

BorrowedCores::~BorrowedCores() {
  if (!own_.empty()) move_thread(0, own_);
}

Binding bind_near(const std::string& pci_address) {
  const Cores bound = cores_of(0);
  const Cores near =
      pci_address.empty() ? Cores{} : cores_listed_in("/sys/bus/pci/devices/" + pci_address + "/local_cpulist");
  if (!may_move()) return {bound, near, bound};
  if (const Cores chosen = choose_cores(allowed_cores(), near); chosen != bound) move_all_threads(chosen);
  return {bound, near, cores_of(0)};
}

}  // namespace lockstep
