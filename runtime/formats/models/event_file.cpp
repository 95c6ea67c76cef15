#include "runtime/formats/models/event_file.hpp"

#include <boost/crc.hpp>
#include <fmt/core.h>
#include <protozero/pbf_writer.hpp>

#include <bit>
#include <chrono>

namespace lockstep {
namespace {

// Field numbers of TensorFlow's event.proto and summary.proto.
enum EventField { kWallTime = 1, kStep = 2, kFileVersion = 3, kSummary = 5, kSessionLog = 7 };
enum InnerField { kValue = 1, kTag = 1, kSimpleValue = 2, kStatus = 1 };
constexpr int kSessionStart = 1;

double seconds_now() {
  return std::chrono::duration<double>(std::chrono::system_clock::now().time_since_epoch()).count();
}

template <class Number>
std::string bytes_of(Number number) {
  return {reinterpret_cast<const char*>(&number), sizeof(number)};
}

// A TFRecord follows each of its two parts with a masked CRC-32C.
std::string with_checksum(const std::string& bytes) {
  boost::crc_optimal<32, 0x1EDC6F41, 0xFFFFFFFF, 0xFFFFFFFF, true, true> crc;
  crc.process_bytes(bytes.data(), bytes.size());
  return bytes + bytes_of(std::rotr(static_cast<uint32_t>(crc.checksum()), 15) + 0xA282EAD8U);
}

}  // namespace

EventFile::EventFile(const std::filesystem::path& folder, int steps_done)
    : path_(folder / fmt::format("events.out.tfevents.{:.6f}.lockstep", seconds_now())),
      file_(std::fopen(path_.c_str(), "wbxe")) {
  if (!file_) cannot_write(path_);
  write(0, kFileVersion, "brain.Event:2");
  std::string session;
  protozero::pbf_writer(session).add_enum(kStatus, kSessionStart);
  write(steps_done + 1, kSessionLog, session);
}

void EventFile::add(int step, const NamedValues& scalars) {
  std::string bytes;
  protozero::pbf_writer summary(bytes);
  for (const auto& [tag, number] : scalars) {
    protozero::pbf_writer value(summary, kValue);
    value.add_string(kTag, tag);
    value.add_float(kSimpleValue, static_cast<float>(number));
  }
  write(step, kSummary, bytes);
}

void EventFile::write(int step, int field, const std::string& content) {
  std::string bytes;
  protozero::pbf_writer event(bytes);
  event.add_double(kWallTime, seconds_now());
  event.add_int64(kStep, step);
  event.add_bytes(field, content);
  const std::string record = with_checksum(bytes_of<uint64_t>(bytes.size())) + with_checksum(bytes);
  if (std::fwrite(record.data(), 1, record.size(), file_.get()) != record.size()) cannot_write(path_);
}

void EventFile::flush() {
  if (std::fflush(file_.get()) != 0) cannot_write(path_);
}

}  // namespace lockstep
