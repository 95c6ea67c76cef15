#include "runtime/formats/bytes/mapped_file.hpp"

#include <sys/mman.h>

#include <cerrno>
#include <map>
#include <mutex>

namespace lockstep {
namespace {

struct Mappings {
  std::mutex mutex;  // never held while a mapping is read, so the handler may take it
  std::map<const std::byte*, MappedFile*, std::greater<>> by_start;
  struct sigaction earlier_action {};
};

// Never destroyed, since a static column may outlive it.
Mappings& mappings() {
  static auto* const kMappings = new Mappings;
  return *kMappings;
}

}  // namespace

std::shared_ptr<std::byte> map_memory(size_t bytes, int descriptor, const std::string& name, size_t offset) {
  void* start = descriptor < 0 ? mmap(nullptr, bytes, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0)
                               : mmap(nullptr, bytes, PROT_READ, MAP_SHARED, descriptor, static_cast<off_t>(offset));
  if (start == MAP_FAILED) cannot_read(name);
  return {static_cast<std::byte*>(start), [bytes](std::byte* mapped) { munmap(mapped, bytes); }};
}

MappedFile::MappedFile(const std::filesystem::path& path, int opened) : watched_(path, opened), size_(watched_.size()) {
  if (size_ == 0) return;
  memory_ = map_memory(size_, opened, path.string());
  const std::scoped_lock lock(mappings().mutex);
  struct sigaction action {};
  action.sa_sigaction = on_bus_error;
  action.sa_flags = SA_SIGINFO;
  if (mappings().by_start.empty() && sigaction(SIGBUS, &action, &mappings().earlier_action) != 0)
    fail("cannot handle signal {}", SIGBUS);
  mappings().by_start[data()] = this;
}

MappedFile::~MappedFile() {
  const std::scoped_lock lock(mappings().mutex);
  if (mappings().by_start.erase(data()) > 0 && mappings().by_start.empty())
    sigaction(SIGBUS, &mappings().earlier_action, nullptr);
}

// The instruction that faulted runs again when this returns.
void MappedFile::on_bus_error(int signal, siginfo_t* fault, void* /*context*/) {
  const bool is_fault = fault->si_code > 0;  // and not sent by a process
  if (is_fault) {
    const std::scoped_lock lock(mappings().mutex);
    const auto* address = static_cast<const std::byte*>(fault->si_addr);
    const auto found = mappings().by_start.lower_bound(address);
    if (found != mappings().by_start.end() && address < found->first + found->second->size_) {
      MappedFile& file = *found->second;
      file.watched_.note_lost_read();
      constexpr int kZerosInPlace = MAP_PRIVATE | MAP_ANONYMOUS | MAP_FIXED;
      if (mmap(file.memory_.get(), file.size_, PROT_READ, kZerosInPlace, -1, 0) != MAP_FAILED) return;
    }
  }
  sigaction(signal, &mappings().earlier_action, nullptr);
  if (!is_fault) raise(signal);
}

}  // namespace lockstep
