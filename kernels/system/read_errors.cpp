#include "kernels/system/read_errors.hpp"

#include <algorithm>
#include <array>
#include <cstring>
#include <utility>

namespace lockstep {
namespace {

// A failing disk, a server that is away or has restarted, and a host that is short of handles.
constexpr std::array kTransientReasons{EIO,          ESTALE,       ETIMEDOUT, EREMOTEIO, ENOTCONN,  ECONNABORTED,
                                       ECONNREFUSED, ECONNRESET,   EHOSTDOWN, ENETDOWN,  ENETRESET, ENETUNREACH,
                                       ESHUTDOWN,    EHOSTUNREACH, ENOLINK,   ECOMM,     ENOBUFS,   ENFILE,
                                       EMFILE,       EAGAIN,       EINTR};

bool look_up(const std::filesystem::path& path, int descriptor, struct stat& status) {
  if ((descriptor < 0 ? stat(path.c_str(), &status) : fstat(descriptor, &status)) == 0) return true;
  fail_if_transient(path);
  return false;
}

}  // namespace

bool is_transient(int reason) { return std::ranges::count(kTransientReasons, reason) > 0; }

void fail_if_transient(const std::filesystem::path& path, int reason) {
  if (is_transient(reason))
    fail("cannot read {}: {}; that may pass, so run the same command again", path.string(), std::strerror(reason));
}

void cannot_read(const std::filesystem::path& path, int reason) {
  fail_if_transient(path, reason);
  throw UnreadableFile(fmt::format("cannot read {}: {}", path.string(), std::strerror(reason)));
}

std::filesystem::file_type type_of_file(const std::filesystem::path& path) {
  std::error_code error;
  const std::filesystem::file_type type = std::filesystem::status(path, error).type();
  fail_if_transient(path, error.value());
  return error ? std::filesystem::file_type::not_found : type;
}

FileStamp::FileStamp(std::filesystem::path path, int descriptor) : path_(std::move(path)) {
  if (!look_up(path_, descriptor, status_)) cannot_read(path_);
}

void FileStamp::check_unchanged(int descriptor) const {
  if (!is_still_there_unwritten(descriptor))
    fail("{} changed while it was in use: it was removed or replaced; restore it", path_.string());
}

void FileStamp::check_unwritten(int descriptor) const { is_still_there_unwritten(descriptor); }

// A write sets the time before it changes a byte, so what was read before a check that passes is the old content.
bool FileStamp::is_still_there_unwritten(int descriptor) const {
  struct stat now {};
  if (!look_up(path_, descriptor, now) || now.st_dev != status_.st_dev || now.st_ino != status_.st_ino) return false;
  if (now.st_size < status_.st_size) {
    fail("{} changed while it was in use: it was cut from {} to {} bytes; restore it", path_.string(), status_.st_size,
         now.st_size);
  }
  if (now.st_size > status_.st_size || now.st_mtim.tv_sec != status_.st_mtim.tv_sec ||
      now.st_mtim.tv_nsec != status_.st_mtim.tv_nsec)
    fail("{} changed while it was in use: it was written to; restore it", path_.string());
  return true;
}

}  // namespace lockstep
