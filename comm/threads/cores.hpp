// Which of its host's cores a rank runs on.
#pragma once

#include <set>
#include <string>

namespace lockstep {

using Cores = std::set<int>;

// Linux's notation, such as "0-3,8".
Cores parse_cores(const std::string& list);
std::string to_text(const Cores& cores);

// Those of `allowed` that are `near`, unless that leaves none for the loader.
Cores choose_cores(const Cores& allowed, const Cores& near);

// Those that this thread runs on, and those that bind_near would choose from.
Cores current_cores();
Cores allowed_cores();

// While this lives, the calling thread and those that it starts run on `cores`, unless LOCKSTEP_BIND is 0.
class BorrowedCores {
 public:
  explicit BorrowedCores(const Cores& cores);
  BorrowedCores(const BorrowedCores&) = delete;
  BorrowedCores& operator=(const BorrowedCores&) = delete;
  ~BorrowedCores();

 private:
  Cores own_ = current_cores();
};

struct Binding {
  Cores at_launch, near_gpu, in_use;
};

// Moves all threads of this process to the cores near the GPU at `pci_address`, which is empty for a CPU rank.
// A binding that mpirun chose by default, or one to a single core, is first widened to mpirun's own cores.
Binding bind_near(const std::string& pci_address);

}  // namespace lockstep
