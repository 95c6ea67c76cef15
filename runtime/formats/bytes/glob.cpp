#include "runtime/formats/bytes/glob.hpp"

#include <dirent.h>
#include <glob.h>
#include <sys/stat.h>

#include <algorithm>
#include <cerrno>
#include <memory>

#include "kernels/system/read_errors.hpp"

namespace lockstep {
namespace {

thread_local int transient_reason = 0;

// glob() takes a call that fails for a folder's end, or for a file that is not there.
template <class Result, class Call>
Result watched(Result on_failure, const Call& call) {
  errno = 0;
  const Result result = call();
  if (result == on_failure && is_transient(errno)) transient_reason = errno;
  return result;
}

}  // namespace

std::vector<std::filesystem::path> expand_glob(const std::filesystem::path& pattern) {
  glob_t found{};
  found.gl_opendir = [](const char* path) { return watched<void*>(nullptr, [&] { return opendir(path); }); };
  found.gl_readdir = [](void* folder) {
    return watched<dirent*>(nullptr, [&] { return readdir(static_cast<DIR*>(folder)); });
  };
  found.gl_closedir = [](void* folder) { closedir(static_cast<DIR*>(folder)); };
  found.gl_stat = [](const char* path, struct stat* status) { return watched(-1, [&] { return stat(path, status); }); };
  found.gl_lstat = [](const char* path, struct stat* status) {
    return watched(-1, [&] { return lstat(path, status); });
  };
  const std::unique_ptr<glob_t, void (*)(glob_t*)> owner(&found, globfree);
  transient_reason = 0;
  const int status = glob(pattern.c_str(), GLOB_NOSORT | GLOB_ALTDIRFUNC, nullptr, &found);
  fail_if_transient(pattern, transient_reason);
  if (status != 0) return {};
  std::vector<std::filesystem::path> paths(found.gl_pathv, found.gl_pathv + found.gl_pathc);
  std::ranges::sort(paths);
  return paths;
}

}  // namespace lockstep
