#pragma once

#include <fmt/core.h>

#include <filesystem>
#include <string>

#include "tests/support/process.hpp"

namespace lockstep::test {

// One rank, with failing_disk.cpp set to fail `call` on `file`. `more` holds its other settings.
inline Launch on_failing_disk(const std::string& call, const std::string& file, const std::string& more) {
  const auto library = std::filesystem::read_symlink("/proc/self/exe").parent_path() / "libfailing_disk.so";
  return {.around_rank =
              fmt::format("env ASAN_OPTIONS=verify_asan_link_order=0 LD_PRELOAD={} FAULT_CALL={} FAULT_FILE={} {}",
                          for_shell(library), call, file, more)};
}

}  // namespace lockstep::test
