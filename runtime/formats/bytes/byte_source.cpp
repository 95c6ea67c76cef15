#include "runtime/formats/bytes/byte_source.hpp"

#include <fcntl.h>
#include <zlib.h>

#include <algorithm>
#include <cerrno>

#include "kernels/core/device.hpp"
#include "kernels/core/error.hpp"
#include "kernels/core/spec.hpp"
#include "kernels/system/files.hpp"
#include "kernels/system/host_memory.hpp"
#include "kernels/system/work.hpp"

namespace lockstep {
namespace {

constexpr size_t kGreatestDeflateRatio = 1032;

int open_regular(const std::filesystem::path& path) {
  open_to_read(path);
  const int descriptor = open(path.c_str(), O_RDONLY | O_CLOEXEC);
  if (descriptor < 0) cannot_read(path);
  return descriptor;
}

}  // namespace

ByteSource::ByteSource(std::filesystem::path path)
    : path_(std::move(path)),
      descriptor_(open_regular(path_)),
      file_(gzdopen(descriptor_, "rb"), gzclose),
      stamp_(path_, descriptor_) {
  if (!file_ || gzbuffer(file_.get(), 1U << 17U) != 0) cannot_read(path_, ENOMEM);
}

void ByteSource::check_unchanged() const {
  stamp_.check_unwritten(descriptor_);
  if (mapped_) mapped_->check();
}

size_t ByteSource::fill(void* to, size_t count) {
  const size_t got = gzfread(to, 1, count, file_.get());
  const int system_reason = errno;
  int status = Z_OK;
  gzerror(file_.get(), &status);
  if (status == Z_ERRNO) cannot_read(path_, system_reason);
  if (status == Z_MEM_ERROR) cannot_read(path_, ENOMEM);
  if (got < count) check_unchanged();  // a file that was cut meanwhile would pass for a shorter one
  if (status == Z_BUF_ERROR) refuse("{} is truncated: its gzip stream ends early; copy or download it again", name());
  if (status != Z_OK) refuse("{} is damaged: its gzip stream cannot be unpacked; copy or download it again", name());
  position_ += got;
  note_work();
  return got;
}

std::string ByteSource::read_some(size_t count) {
  std::string bytes(count, '\0');
  bytes.resize(fill(bytes.data(), count));
  return bytes;
}

std::string ByteSource::read(size_t count) {
  std::string bytes = read_some(count);
  if (bytes.size() < count) refuse("{} is truncated: it ends after {} bytes, within its header", name(), position_);
  return bytes;
}

std::string ByteSource::read_to_end(size_t most) {
  std::string bytes;
  for (std::string part; !(part = read_some(size_t{1} << 20U)).empty();) {
    if (bytes.append(part).size() > most) refuse("{} is past the limit of {}", name(), bytes_to_text(most));
  }
  return bytes;
}

std::shared_ptr<const std::byte> ByteSource::rest(size_t count) {
  const auto expect = [&](size_t found) {
    if (found < count)
      refuse("{} is truncated: its header promises {} bytes of data, but it holds {}; copy or save it again", name(),
             count, found);
    if (found > count)
      refuse("{} holds more than the {} bytes of data that its header promises; save one array per file", name(),
             count);
  };
  if (gzdirect(file_.get()) != 0) {
    mapped_ = std::make_shared<MappedFile>(path_, descriptor_);
    check_unchanged();
    expect(mapped_->size() - position_);
    return {mapped_, mapped_->data() + position_};
  }
  if (count / kGreatestDeflateRatio > stamp_.size())
    refuse("{} is truncated: its header promises {}, which it cannot hold", name(), bytes_to_text(count));
  if (count > std::min(host_memory_bytes(), free_host_bytes())) {
    refuse("{} unpacks to {}, more than this host's memory; gunzip it, so that it can be mapped", name(),
           bytes_to_text(count));
  }
  const auto unpacked = map_memory(count + 1, -1, name());
  expect(fill(unpacked.get(), count + 1));
  return unpacked;
}

}  // namespace lockstep
