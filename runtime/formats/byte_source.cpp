#include "runtime/formats/byte_source.hpp"

#include <sys/mman.h>
#include <unistd.h>
#include <zlib.h>

#include <cerrno>
#include <cstring>

#include "kernels/core/device.hpp"
#include "kernels/core/error.hpp"
#include "kernels/core/files.hpp"
#include "kernels/core/spec.hpp"

namespace lockstep {
namespace {

constexpr size_t kGreatestDeflateRatio = 1032;

}  // namespace

std::shared_ptr<std::byte> map_memory(size_t bytes, int descriptor, const std::string& name, size_t offset) {
  void* start = descriptor < 0 ? mmap(nullptr, bytes, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0)
                               : mmap(nullptr, bytes, PROT_READ, MAP_SHARED, descriptor, static_cast<off_t>(offset));
  if (start == MAP_FAILED) refuse("cannot map {}: {}", name, std::strerror(errno));
  return {static_cast<std::byte*>(start), [bytes](std::byte* mapped) { munmap(mapped, bytes); }};
}

ByteSource::ByteSource(std::filesystem::path path) : path_(std::move(path)), file_(nullptr, gzclose) {
  open_to_read(path_);
  file_.reset(gzopen(path_.c_str(), "rbe"));
  if (!file_ || gzbuffer(file_.get(), 1U << 17U) != 0) refuse("cannot read {}: {}", name(), std::strerror(errno));
}

size_t ByteSource::fill(void* to, size_t count) {
  const size_t got = gzfread(to, 1, count, file_.get());
  int status = Z_OK;
  const char* reason = gzerror(file_.get(), &status);
  if (status == Z_BUF_ERROR) refuse("{} is truncated: its gzip stream ends early; copy or download it again", name());
  if (status != Z_OK) refuse("{}; the file is damaged, so copy or download it again", reason);
  position_ += got;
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
  const size_t file_bytes = std::filesystem::file_size(path_);
  if (gzdirect(file_.get()) != 0) {
    expect(file_bytes - position_);
    const auto whole = map_memory(file_bytes, fileno(open_to_read(path_).get()), name());
    return {whole, whole.get() + position_};
  }
  if (count / kGreatestDeflateRatio > file_bytes)
    refuse("{} is truncated: its header promises {}, which it cannot hold", name(), bytes_to_text(count));
  if (count > host_memory_bytes()) {
    refuse("{} unpacks to {}, more than this host's memory; gunzip it, so that it can be mapped", name(),
           bytes_to_text(count));
  }
  const auto unpacked = map_memory(count + 1, -1, name());
  expect(fill(unpacked.get(), count + 1));
  return unpacked;
}

}  // namespace lockstep
