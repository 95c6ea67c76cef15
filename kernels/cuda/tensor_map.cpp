#include "kernels/cuda/tensor_map.hpp"

#include "kernels/cuda/check.hpp"

namespace lockstep {
namespace {

using lockstep::status_text;
std::string status_text(CUresult status) { return fmt::format("driver status {}", static_cast<int>(status)); }

// The program must start without a driver, so it does not link to one.
template <class Function>
Function* from_driver(const char* name) {
  void* address = nullptr;
  LOCKSTEP_CHECK(cudaGetDriverEntryPointByVersion(name, &address, 12000, cudaEnableDefault));
  if (address == nullptr) fail("the NVIDIA driver lacks {}", name);
  return reinterpret_cast<Function*>(address);
}

}  // namespace

CUtensorMap encode(const TensorMap& map, void* start) {
  static const auto encode_boxes = from_driver<decltype(cuTensorMapEncodeTiled)>("cuTensorMapEncodeTiled");
  static const auto encode_windows = from_driver<decltype(cuTensorMapEncodeIm2col)>("cuTensorMapEncodeIm2col");
  const std::vector<cuuint64_t> sizes(map.sizes.begin(), map.sizes.end());
  const std::vector<cuuint32_t> box(map.box.begin(), map.box.end());
  const std::vector<cuuint32_t> strides(map.strides.begin(), map.strides.end());
  std::vector<cuuint64_t> pitches;  // in bytes
  pitches.reserve(sizes.size());
  for (const cuuint64_t size : sizes) pitches.push_back(size * (pitches.empty() ? 2 : pitches.back()));
  CUtensorMap encoded{};
  if (map.first_corner.empty()) {
    LOCKSTEP_CHECK(encode_boxes(&encoded, CU_TENSOR_MAP_DATA_TYPE_BFLOAT16, sizes.size(), start, sizes.data(),
                                pitches.data(), box.data(), strides.data(), CU_TENSOR_MAP_INTERLEAVE_NONE,
                                CU_TENSOR_MAP_SWIZZLE_128B, CU_TENSOR_MAP_L2_PROMOTION_L2_128B,
                                CU_TENSOR_MAP_FLOAT_OOB_FILL_NONE));
  } else {
    LOCKSTEP_CHECK(encode_windows(&encoded, CU_TENSOR_MAP_DATA_TYPE_BFLOAT16, sizes.size(), start, sizes.data(),
                                  pitches.data(), map.first_corner.data(), map.last_corner.data(), box[0], box[1],
                                  strides.data(), CU_TENSOR_MAP_INTERLEAVE_NONE, CU_TENSOR_MAP_SWIZZLE_128B,
                                  CU_TENSOR_MAP_L2_PROMOTION_L2_128B, CU_TENSOR_MAP_FLOAT_OOB_FILL_NONE));
  }
  return encoded;
}

}  // namespace lockstep
