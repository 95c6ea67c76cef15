// Linked in place of kernels/cuda when there is no CUDA toolkit.
#include "kernels/core/device.hpp"
#include "kernels/core/error.hpp"
#include "kernels/core/marked_range.hpp"

namespace lockstep {

int cuda_device_count() { return 0; }
std::string cuda_device_uuid(int /*index*/) { fail("built without CUDA"); }
std::string cuda_device_pci_address(int /*index*/) { fail("built without CUDA"); }
std::string cuda_versions() { return "built without CUDA"; }
std::unique_ptr<Device> make_cuda_device(int /*index*/) { fail("built without CUDA"); }

void MarkedRange::begin(const char* /*name*/) {}
void MarkedRange::end() {}

}  // namespace lockstep
