#include "comm/world/launcher.hpp"

#include <fmt/core.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <charconv>
#include <csignal>
#include <cstdlib>
#include <cstring>
#include <filesystem>
#include <thread>

namespace lockstep {

int number_in_environment(const char* name, int fallback) {
  if (const char* text = std::getenv(name)) std::from_chars(text, text + std::strlen(text), fallback);
  return fallback;
}

Launcher find_launcher() {
  const auto is_set = [](const char* name) { return std::getenv(name) != nullptr; };
  const bool offers_mpi = std::ranges::any_of(std::array{"OMPI_COMM_WORLD_SIZE", "PMIX_RANK", "PMI_RANK"}, is_set);
  // Innermost first: mpirun starts its daemons through srun. SLURM_NTASKS is also set in a batch script itself.
  for (const auto& [size, rank] : {std::pair{"OMPI_COMM_WORLD_SIZE", "OMPI_COMM_WORLD_RANK"},
                                   {"PMI_SIZE", "PMI_RANK"},
                                   {"SLURM_STEP_NUM_TASKS", "SLURM_PROCID"},
                                   {"WORLD_SIZE", "RANK"}}) {
    if (!is_set(size)) continue;
    const int count = number_in_environment(size, 1);
    // srun's only task may be a shell. It could join MPI only once, and has nobody to join.
    const bool is_lone_task = count == 1 && !is_set("OMPI_COMM_WORLD_SIZE");
    return {size, count, number_in_environment(rank, 0), offers_mpi && !is_lone_task};
  }
  return {.offers_mpi = offers_mpi};
}

void dismiss_mpirun() {
  const pid_t parent = getppid();
  std::error_code ignored;
  const std::string program = std::filesystem::read_symlink(fmt::format("/proc/{}/exe", parent), ignored).filename();
  if (program != "orterun" && program != "prte") return;  // mpirun's names in Open MPI 4 and 5
  // As for a user who presses Ctrl-C twice. The pauses let it pass on what this rank has printed.
  for (int times = 0; times < 2; ++times) {
    std::this_thread::sleep_for(std::chrono::milliseconds(300));
    if (getppid() == parent) kill(parent, SIGTERM);
  }
}

}  // namespace lockstep
