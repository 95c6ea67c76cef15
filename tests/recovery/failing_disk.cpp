// A library for LD_PRELOAD that fails one kind of call on some files, as a bad disk or file server does.
//
//   FAULT_FILE   a part of those files' paths
//   FAULT_CALL   stat, open, read, mmap, readdir or fsync
//   FAULT_ERRNO  the reason
//   FAULT_AFTER  how many such calls succeed first
//   FAULT_CUTS   if set, the call succeeds, but this other file is cut short
#undef _FORTIFY_SOURCE

#include <dirent.h>
#include <dlfcn.h>
#include <fcntl.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <unistd.h>

#include <array>
#include <atomic>
#include <cerrno>
#include <climits>
#include <cstdarg>
#include <cstdio>
#include <cstdlib>
#include <cstring>

namespace {

bool is_chosen(const char* call) {
  const char* chosen = std::getenv("FAULT_CALL");
  return chosen != nullptr && std::strcmp(chosen, call) == 0;
}

int setting(const char* name) {
  return std::getenv(name) != nullptr ? static_cast<int>(std::strtol(std::getenv(name), nullptr, 10)) : 0;
}

bool fails(const char* call, const char* path) {
  static std::atomic<int> calls = 0;
  if (!is_chosen(call) || std::strstr(path, std::getenv("FAULT_FILE")) == nullptr) return false;
  if (calls++ < setting("FAULT_AFTER")) return false;
  if (const char* other = std::getenv("FAULT_CUTS")) return truncate(other, 0) != 0;
  errno = setting("FAULT_ERRNO");
  return true;
}

bool fails(const char* call, int descriptor) {
  if (!is_chosen(call)) return false;
  std::array<char, PATH_MAX> link{}, path{};
  std::snprintf(link.data(), link.size(), "/proc/self/fd/%d", descriptor);
  return readlink(link.data(), path.data(), path.size() - 1) > 0 && fails(call, path.data());
}

}  // namespace

#define REAL(name) reinterpret_cast<decltype(&(name))>(dlsym(RTLD_NEXT, #name))

// NOLINTBEGIN(readability-inconsistent-declaration-parameter-name): the C library's own names are reserved
extern "C" {

int stat(const char* path, struct stat* status) noexcept { return fails("stat", path) ? -1 : REAL(stat)(path, status); }

FILE* fopen(const char* path, const char* mode) { return fails("open", path) ? nullptr : REAL(fopen)(path, mode); }

int open(const char* path, int flags, ...) {
  va_list rest;
  va_start(rest, flags);
  const mode_t mode = va_arg(rest, mode_t);
  va_end(rest);
  return fails("open", path) ? -1 : REAL(open)(path, flags, mode);
}

ssize_t read(int file, void* to, size_t bytes) { return fails("read", file) ? -1 : REAL(read)(file, to, bytes); }

ssize_t pread(int file, void* to, size_t bytes, off_t offset) {
  return fails("read", file) ? -1 : REAL(pread)(file, to, bytes, offset);
}

size_t fread(void* to, size_t size, size_t count, FILE* file) {
  if (!is_chosen("read") || !fails("read", fileno(file))) return REAL(fread)(to, size, count, file);
  file->_flags |= _IO_ERR_SEEN;
  return 0;
}

void* mmap(void* place, size_t bytes, int rights, int flags, int file, off_t offset) noexcept {
  return file >= 0 && fails("mmap", file) ? MAP_FAILED : REAL(mmap)(place, bytes, rights, flags, file, offset);
}

dirent* readdir(DIR* folder) { return fails("readdir", dirfd(folder)) ? nullptr : REAL(readdir)(folder); }

int fsync(int file) { return fails("fsync", file) ? -1 : REAL(fsync)(file); }
}
// NOLINTEND(readability-inconsistent-declaration-parameter-name)
