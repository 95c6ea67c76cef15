#include "comm/collectives/nvlink.hpp"

#include <dlfcn.h>
#include <fmt/format.h>

#include <algorithm>
#include <array>
#include <iterator>
#include <memory>
#include <set>
#include <sstream>

#include "kernels/core/error.hpp"

namespace lockstep {
namespace {

// NVIDIA's management library, which comes with the driver. It is opened late, since the program must start without
// one.
class Nvml {
 public:
  // As nvmlPciInfo_t.
  struct PciInfo {
    std::array<char, 16> short_name;
    unsigned domain, bus, device, model, subsystem;
    std::array<char, 32> name;
  };

  Nvml() : library_(dlopen("libnvidia-ml.so.1", RTLD_LAZY | RTLD_NODELETE), dlclose) {
    if (!library_) fail("ranks on GPUs need the driver's management library: {}", dlerror());
    if (!call("nvmlInit_v2")) fail("the driver's management library does not start; see whether nvidia-smi runs");
  }
  ~Nvml() { call("nvmlShutdown"); }

  // False also where the driver lacks the function, or the GPU what it asks about.
  template <class... Arguments>
  bool call(const char* name, Arguments... arguments) const {
    auto* function = reinterpret_cast<int (*)(Arguments...)>(dlsym(library_.get(), name));
    return function != nullptr && function(arguments...) == 0;
  }

 private:
  std::unique_ptr<void, int (*)(void*)> library_;
};

// All that `start` reaches on its host, itself included.
std::set<std::string> reach_of(const GpuWiring& start, const std::vector<GpuWiring>& gpus) {
  std::set reached{start.address};
  for (size_t before = 0; before < reached.size();) {
    before = reached.size();
    for (const GpuWiring& gpu : gpus) {
      const bool is_on_switch = std::ranges::count(gpu.far_ends, GpuWiring::kSwitch) > 0;
      if (gpu.host != start.host) continue;
      if (!reached.contains(gpu.address) && !(is_on_switch && reached.contains(GpuWiring::kSwitch))) continue;
      reached.insert(gpu.address);
      reached.insert(gpu.far_ends.begin(), gpu.far_ends.end());
    }
  }
  return reached;
}

}  // namespace

std::vector<std::string> nvlink_far_ends(const std::string& address) {
  constexpr unsigned kMostLinks = 36;
  constexpr int kGpuEnd = 0;
  const Nvml nvml;
  void* gpu = nullptr;
  std::vector<std::string> ends;
  if (!nvml.call("nvmlDeviceGetHandleByPciBusId_v2", address.c_str(), &gpu)) return ends;
  for (unsigned link = 0; link < kMostLinks; ++link) {
    int is_active = 0;
    if (!nvml.call("nvmlDeviceGetNvLinkState", gpu, link, &is_active) || is_active == 0) continue;
    int kind = 0;
    Nvml::PciInfo far{};
    const bool ends_in_gpu = nvml.call("nvmlDeviceGetNvLinkRemoteDeviceType", gpu, link, &kind) && kind == kGpuEnd &&
                             nvml.call("nvmlDeviceGetNvLinkRemotePciInfo_v2", gpu, link, &far);
    // A virtual machine may not see its switches.
    ends.push_back(ends_in_gpu ? fmt::format("{:04x}:{:02x}:{:02x}.0", far.domain, far.bus, far.device)
                               : GpuWiring::kSwitch);
  }
  return ends;
}

bool nvlink_joins(const std::vector<GpuWiring>& gpus) {
  std::set<std::string> hosts;
  return std::ranges::all_of(gpus, [&](const GpuWiring& first) {
    if (!hosts.insert(first.host).second) return true;
    const std::set<std::string> reached = reach_of(first, gpus);
    return std::ranges::all_of(
        gpus, [&](const GpuWiring& gpu) { return gpu.host != first.host || reached.contains(gpu.address); });
  });
}

bool nvlink_joins(const World& world, const std::string& address) {
  std::string own;
  world.together([&] { own = fmt::format("{} {}", address, fmt::join(nvlink_far_ends(address), " ")); });
  std::vector<GpuWiring> gpus;
  for (const std::string& line : world.all_gather(own)) {
    std::istringstream words(line);
    GpuWiring gpu{world.host_of(static_cast<int>(gpus.size())), {}, {}};
    words >> gpu.address;
    gpu.far_ends.assign(std::istream_iterator<std::string>(words), {});
    gpus.push_back(gpu);
  }
  return nvlink_joins(gpus);
}

}  // namespace lockstep
