#include "kernels/cuda/cache.hpp"

#include <cstdlib>
#include <filesystem>
#include <stdexcept>

#include "kernels/system/files.hpp"

namespace lockstep {
namespace {

std::filesystem::path path_in(const char* variable) {
  const char* value = std::getenv(variable);
  return value == nullptr ? "" : value;
}

std::filesystem::path cache_folder() {
  if (const auto cache = path_in("XDG_CACHE_HOME"); !cache.empty()) return cache / "lockstep";
  if (const auto home = path_in("HOME"); !home.empty()) return home / ".cache" / "lockstep";
  throw std::runtime_error("the user has no cache");
}

}  // namespace

// A home folder that is missing, full or read-only, as on many clusters, only costs a start some time.
std::optional<std::string> read_from_cache(const std::string& entry) try {
  return read_file(cache_folder() / entry);
} catch (const std::exception&) {
  return std::nullopt;
}

void write_to_cache(const std::string& entry, const std::string& content) try {
  std::filesystem::create_directories(cache_folder());
  write_file(cache_folder() / entry, content);
} catch (const std::exception&) {  // NOLINT(bugprone-empty-catch)
}

}  // namespace lockstep
