#include "runtime/formats/bytes/host_store.hpp"

#include <fcntl.h>
#include <nlohmann/json.hpp>
#include <sys/mman.h>
#include <sys/statvfs.h>
#include <unistd.h>

#include <algorithm>
#include <cerrno>
#include <cstdlib>
#include <cstring>
#include <random>

#include "comm/threads/cores.hpp"
#include "kernels/core/device.hpp"
#include "kernels/core/error.hpp"
#include "kernels/core/spec.hpp"
#include "kernels/system/work.hpp"
#include "runtime/formats/bytes/byte_source.hpp"

namespace lockstep {
namespace {

constexpr size_t kLittleBytes = size_t{256} << 20U, kWindowBytes = size_t{32} << 20U, kBlobAlignment = 64;

struct Deferred {};

// Collective. All that the ranks on this host may use.
Cores cores_of_host(const World& world) {
  const std::vector<std::string> lists = world.all_gather(to_text(allowed_cores()));
  Cores cores;
  for (int rank = 0; rank < world.size(); ++rank) {
    if (world.host_of(rank) == world.host_of(world.rank())) cores.merge(parse_cores(lists[rank]));
  }
  return cores;
}

}  // namespace

void HostStore::share(const World& world, const std::function<void(HostStore&)>& work) {
  HostStore store;
  store.must_wait_ = world.local_rank() > 0;
  bool is_deferred = false;
  const Cores cores = cores_of_host(world);
  std::exception_ptr error;
  try {
    const BorrowedCores borrowed(cores);
    work(store);
  } catch (const Deferred&) {
    is_deferred = true;
  } catch (const std::exception&) {
    error = std::current_exception();
  }
  world.sleep_at_barrier();
  world.together([&] {
    if (error) std::rethrow_exception(error);
  });
  const std::vector<std::string> offers = world.all_gather(store.offer());
  world.together([&] {
    if (!is_deferred) return;
    int first = 0;
    while (world.host_of(first) != world.host_of(world.rank())) ++first;
    store.accept(offers[first]);
    work(store);
  });
}

const std::string& HostStore::token() {
  if (token_.empty()) token_ = fmt::format("lockstep-{:08x}", std::random_device{}());
  return token_;
}

std::string HostStore::offer() const {
  nlohmann::json shelves;
  for (const Shelf* shelf : {&memory_.own, &disk_.own}) {
    const std::string path = shelf->file ? fmt::format("/proc/{}/fd/{}", getpid(), fileno(shelf->file.get())) : "";
    shelves.push_back({{"path", path}, {"token", token_}, {"extents", shelf->extents}, {"end", shelf->end}});
  }
  std::string bytes;
  nlohmann::json::to_cbor(shelves, bytes);
  return bytes;
}

// Ranks in separate containers cannot reach each other's files, and so each makes its own blobs.
void HostStore::accept(const std::string& offered) {
  must_wait_ = false;
  const auto shelves = nlohmann::json::from_cbor(offered);
  for (size_t index = 0; Shelf * shelf : {&memory_.borrowed, &disk_.borrowed}) {
    const auto& fields = shelves.at(index++);
    const std::string path = fields.at("path");
    std::error_code ignored;
    if (std::filesystem::read_symlink(path, ignored).string().find(fields.at("token")) == std::string::npos) continue;
    File file(std::fopen(path.c_str(), "rbe"));
    if (!file) continue;
    shelf->file = std::move(file);
    fields.at("extents").get_to(shelf->extents);
    fields.at("end").get_to(shelf->end);
  }
}

void HostStore::Shelf::add(const std::string& key, const std::string& source, size_t most_bytes, const Make& make) {
  const auto check = [&](bool succeeded) {
    if (!succeeded) fail("cannot hold {}: {}", source, std::strerror(errno));
  };
  check(file != nullptr);
  const size_t start = end = round_up(end, kBlobAlignment);
  check(fseeko(file.get(), static_cast<off_t>(start), SEEK_SET) == 0);
  make([&](std::span<const std::byte> bytes) {
    end += bytes.size();
    if (end > most_bytes)
      refuse("with {} the data outgrows this host's memory; save it as .npy files, which are mapped", source);
    check(std::fwrite(bytes.data(), 1, bytes.size(), file.get()) == bytes.size());
    note_work();
  });
  check(std::fflush(file.get()) == 0);
  extents[key] = {start, end - start};
}

HostStore::Blob HostStore::Shelf::blob(const std::string& key, const std::string& source, bool is_mapped) {
  const auto [offset, bytes] = extents.at(key);
  if (bytes == 0 || !is_mapped) return {nullptr, bytes, file, offset};
  if (offset < window.offset || offset + bytes > window.offset + window.bytes) {
    // It may reach past the end of the file, which later blobs fill.
    const size_t into_page = offset % sysconf(_SC_PAGESIZE);
    const size_t length = std::max(into_page + bytes, kWindowBytes);
    window = {map_memory(length, fileno(file.get()), source, offset - into_page), length, file, offset - into_page};
  }
  return {{window.data, window.data.get() + (offset - window.offset)}, bytes, file, offset};
}

HostStore::Blob HostStore::fetch(const std::string& key, const std::string& source, const Make& make) {
  if (must_wait_) throw Deferred();
  if (!memory_.holds(key)) {
    if (!memory_.own.file) memory_.own.file = File(fdopen(memfd_create(token().c_str(), MFD_CLOEXEC), "w+b"));
    memory_.own.add(key, source, host_memory_bytes(), make);
  }
  return memory_.holding(key).blob(key, source, true);
}

bool HostStore::is_best_in_memory(const std::string& key, size_t bytes) const {
  const size_t little = std::min(kLittleBytes, host_memory_bytes() / 8);
  return memory_.holds(key) || memory_.own.end + memory_.borrowed.end + bytes <= little;
}

// Not /tmp, which often lies in memory.
std::string HostStore::scratch_folder() {
  const char* named = std::getenv("TMPDIR");
  return named != nullptr && *named != 0 ? named : "/var/tmp";
}

std::optional<HostStore::Blob> HostStore::fetch_on_disk(const std::string& key, const std::string& source, size_t bytes,
                                                        bool is_mapped, const Make& make) {
  if (must_wait_) throw Deferred();
  if (!disk_.holds(key)) {
    const std::string folder = scratch_folder();
    struct statvfs disk {};
    if (statvfs(folder.c_str(), &disk) != 0 || bytes > disk.f_bavail * disk.f_frsize / 10 * 9) return std::nullopt;
    if (!disk_.own.file) {
      std::string path = fmt::format("{}/{}-XXXXXX", folder, token());
      disk_.own.file = File(fdopen(mkostemp(path.data(), O_CLOEXEC), "w+b"));
      if (!disk_.own.file) return std::nullopt;
      unlink(path.c_str());
    }
    disk_.own.add(key, fmt::format("{} in {}", source, folder), SIZE_MAX, make);
  }
  return disk_.holding(key).blob(key, source, is_mapped);
}

}  // namespace lockstep
