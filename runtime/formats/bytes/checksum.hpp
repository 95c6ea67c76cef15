#pragma once

#include <cstddef>
#include <cstdint>
#include <span>
#include <string>

namespace lockstep {

// The CRC-32 of a run of bytes, which is the same however the run is cut into parts.
class Checksum {
 public:
  // Takes the bytes of a string, a vector or a span.
  template <class Sequence>
  Checksum& add(const Sequence& values) {
    return add_bytes(std::as_bytes(std::span(values)));
  }
  // As if the bytes of `next` were added.
  void append(const Checksum& next);
  std::string text() const;

 private:
  Checksum& add_bytes(std::span<const std::byte> bytes);

  uint64_t crc_ = 0, bytes_ = 0;
};

}  // namespace lockstep
