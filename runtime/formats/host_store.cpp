#include "runtime/formats/host_store.hpp"

#include <nlohmann/json.hpp>
#include <sys/mman.h>
#include <unistd.h>

#include <cerrno>
#include <cstring>
#include <random>

#include "comm/cores.hpp"
#include "kernels/core/device.hpp"
#include "kernels/core/error.hpp"
#include "kernels/core/spec.hpp"
#include "runtime/formats/byte_source.hpp"

namespace lockstep {
namespace {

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

std::string HostStore::offer() const {
  std::string bytes;
  if (!own_.file) return bytes;
  const std::string path = fmt::format("/proc/{}/fd/{}", getpid(), fileno(own_.file.get()));
  nlohmann::json::to_cbor({{"path", path}, {"token", token_}, {"extents", own_.extents}}, bytes);
  return bytes;
}

// Ranks in separate containers cannot reach each other's files, and so each makes its own blobs.
void HostStore::accept(const std::string& offered) {
  must_wait_ = false;
  if (offered.empty()) return;
  const auto fields = nlohmann::json::from_cbor(offered);
  const std::string path = fields.at("path");
  std::error_code ignored;
  if (std::filesystem::read_symlink(path, ignored).string().find(fields.at("token")) == std::string::npos) return;
  borrowed_.file.reset(std::fopen(path.c_str(), "rbe"));
  if (borrowed_.file) fields.at("extents").get_to(borrowed_.extents);
}

HostStore::Blob HostStore::fetch(const std::string& key, const std::string& source,
                                 const std::function<void(const Append&)>& make) {
  if (must_wait_) throw Deferred();
  const auto check = [&](bool succeeded) {
    if (!succeeded) fail("cannot hold {} in memory: {}", source, std::strerror(errno));
  };
  if (!borrowed_.extents.contains(key) && !own_.extents.contains(key)) {
    if (!own_.file) {
      token_ = fmt::format("lockstep-{:08x}", std::random_device{}());
      own_.file.reset(fdopen(memfd_create(token_.c_str(), MFD_CLOEXEC), "w+b"));
      check(own_.file != nullptr);
    }
    const size_t start = end_ = round_up<size_t>(end_, sysconf(_SC_PAGESIZE));
    check(fseeko(own_.file.get(), static_cast<off_t>(start), SEEK_SET) == 0);
    make([&](std::span<const std::byte> bytes) {
      end_ += bytes.size();
      if (end_ > host_memory_bytes())
        refuse("with {} the data outgrows this host's memory; save it as .npy files, which are mapped", source);
      check(std::fwrite(bytes.data(), 1, bytes.size(), own_.file.get()) == bytes.size());
    });
    check(std::fflush(own_.file.get()) == 0);
    own_.extents[key] = {start, end_ - start};
  }
  const Shelf& shelf = own_.extents.contains(key) ? own_ : borrowed_;
  const auto [offset, bytes] = shelf.extents.at(key);
  return {bytes > 0 ? map_memory(bytes, fileno(shelf.file.get()), source, offset) : nullptr, bytes};
}

}  // namespace lockstep
