#include "runtime/formats/bytes/checksum.hpp"

#include <fmt/core.h>
#include <zlib.h>

namespace lockstep {

Checksum& Checksum::add_bytes(std::span<const std::byte> bytes) {
  // A null pointer would make zlib start afresh.
  if (!bytes.empty()) crc_ = crc32_z(crc_, reinterpret_cast<const Bytef*>(bytes.data()), bytes.size());
  bytes_ += bytes.size();
  return *this;
}

void Checksum::append(const Checksum& next) {
  crc_ = crc32_combine(crc_, next.crc_, static_cast<z_off_t>(next.bytes_));
  bytes_ += next.bytes_;
}

std::string Checksum::text() const { return fmt::format("{:08x}", crc_); }

}  // namespace lockstep
