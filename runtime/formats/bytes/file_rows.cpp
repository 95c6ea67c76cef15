#include "runtime/formats/bytes/file_rows.hpp"

#include <unistd.h>

#include <atomic>
#include <cerrno>
#include <cstring>

namespace lockstep {
namespace {

constexpr int kMostOpenFiles = 256;  // a quarter of the usual limit
std::atomic<int> open_files = 0;

}  // namespace

FileRows::FileRows(const std::filesystem::path& path, size_t start, size_t row_bytes)
    : name_(path.string()), start_(start), row_bytes_(row_bytes) {
  File file = open_to_read(path);
  stamp_.emplace(path, fileno(file.get()));
  if (open_files >= kMostOpenFiles) return;
  ++open_files;
  file_.reset(file.release(), [](std::FILE* held) {
    FileCloser{}(held);
    --open_files;
  });
}

void FileRows::read(int64_t first, int64_t count, std::byte* out) const {
  const auto check = [&](bool succeeded) {
    if (succeeded) return;
    const int reason = errno;
    if (stamp_) stamp_->check_unchanged();
    fail_if_transient(name_, reason);
    fail("cannot read {}: {}", name_, reason == 0 ? "it ends early" : std::strerror(reason));
  };
  const File opened(file_ ? nullptr : std::fopen(name_.c_str(), "rbe"));
  check(file_ || opened);
  const int descriptor = fileno(file_ ? file_.get() : opened.get());
  for (size_t done = 0, bytes = count * row_bytes_; done < bytes;) {
    errno = 0;
    const ssize_t got =
        pread(descriptor, out + done, bytes - done, static_cast<off_t>(start_ + first * row_bytes_ + done));
    check(got > 0);
    done += got;
  }
  if (stamp_) stamp_->check_unchanged(descriptor);
}

}  // namespace lockstep
