#include "runtime/weights/device_weights.hpp"

#include <algorithm>
#include <array>
#include <set>

#include "kernels/core/error.hpp"

namespace lockstep {
namespace {

constexpr std::array kCopyTypes{DType::f32, DType::bf16};

// Null unless the tensor is frozen.
Region* own_region(const Parameter& tensor, DType type) {
  return (type == DType::f32 ? tensor.placement.own.f32 : tensor.placement.own.bf16).get();
}

void broadcast(const World& world, std::vector<float>& values, size_t count) {
  values.resize(count);
  world.broadcast(std::as_writable_bytes(std::span(values)));
}

std::set<const Region*> regions_of(const std::vector<Program*>& programs) {
  std::set<const Region*> regions;
  for (const Program* program : programs) {
    for (const Task& task : program->tasks()) {
      for (const Place& place : task.reads) regions.insert(place.region.get());
      for (const Place& place : task.writes) regions.insert(place.region.get());
    }
  }
  return regions;
}

}  // namespace

void DeviceWeights::adopt(HostWeights weights) {
  const World& world = rank_.world;
  std::array roots{!weights.raw.empty(), current_frozen() != weights.frozen || !weights.frozen};
  world.broadcast(std::as_writable_bytes(std::span(roots)));
  const bool has_raw = roots[0], has_new_frozen = roots[1];
  broadcast(world, weights.trainable, parameters_.floats(Bank::trainable));
  broadcast(world, weights.raw, has_raw ? weights.trainable.size() : 0);
  broadcast(world, weights.statistics, parameters_.floats(Bank::statistics));
  if (has_new_frozen) {
    const bool is_given = world.is_root() && weights.frozen;
    frozen_ = is_given ? weights.frozen : std::make_shared<std::vector<float>>(parameters_.floats(Bank::frozen));
    // The root's are only read, and the others' were just made.
    world.broadcast(std::as_writable_bytes(std::span(const_cast<float*>(frozen_->data()), frozen_->size())));
  }
  has_adopted_ = true;
  world.together([&] {
    upload_trainable(parameters_.used(), weights.trainable);
    if (parameters_.keeps_average()) upload_trainable(parameters_.raw(), has_raw ? weights.raw : weights.trainable);
    upload(*parameters_.statistics.settled, weights.statistics);
    upload(*parameters_.statistics.pending, weights.statistics);
    if (!has_new_frozen) return;
    for (const Parameter* tensor : parameters_.tensors()) {
      for (const DType type : kCopyTypes) {
        if (const Region* region = own_region(*tensor, type); region != nullptr && region->memory)
          upload_frozen(*tensor, type);
      }
    }
  });
}

void DeviceWeights::provide_frozen(const std::vector<Program*>& programs) {
  const std::set<const Region*> read = regions_of(programs);
  std::vector<std::pair<const Parameter*, DType>> missing;
  size_t bytes = 0;
  for (const Parameter* tensor : parameters_.tensors()) {
    for (const DType type : kCopyTypes) {
      const Region* region = own_region(*tensor, type);
      if (region == nullptr || region->memory || !read.contains(region)) continue;
      missing.emplace_back(tensor, type);
      bytes += region->bytes;
    }
  }
  if (missing.empty()) return;
  const std::shared_ptr<std::byte> block = rank_.device->allocate(bytes, MemoryKind::device);
  std::byte* next = block.get();
  for (const auto& [tensor, type] : missing) {
    Region& region = *own_region(*tensor, type);
    region.memory = {std::exchange(next, next + region.bytes), [block](std::byte* /*part*/) {}};
    if (has_adopted_) upload_frozen(*tensor, type);
  }
}

HostWeights DeviceWeights::download() const {
  Device& device = *rank_.device;
  if (!frozen_) fail("the weights cannot be downloaded, since the host has none of the frozen ones");
  return {download_floats(device, *parameters_.used().f32),
          parameters_.keeps_average() ? download_floats(device, *parameters_.raw().f32) : std::vector<float>{},
          download_floats(device, *parameters_.statistics.settled), current_frozen()};
}

void DeviceWeights::enqueue_copy(Region& host) {
  frozen_of_copy_ = current_frozen();
  Device& device = *rank_.device;
  std::byte* to = host.data(device);
  for (const auto& region : {parameters_.used().f32, parameters_.statistics.settled}) {
    if (region->bytes > 0) device.stream(Lane::compute).copy(to, region->data(device), region->bytes);
    to += region->bytes;
  }
}

HostWeights DeviceWeights::read_copy(Region& host) const {
  std::vector<float> trainable = download_floats(*rank_.device, host);
  const size_t count = parameters_.floats(Bank::trainable);
  std::vector<float> statistics(trainable.data() + count, trainable.data() + trainable.size());
  trainable.resize(count);
  return {std::move(trainable), {}, std::move(statistics), frozen_of_copy_};
}

void DeviceWeights::copy_tensor(DeviceWeights& source, const Parameter& theirs, const Parameter& own) {
  Device& device = *rank_.device;
  for (const DType type : kCopyTypes) {
    if (type != DType::f32 && type != own.working_type) continue;
    const Place from = source.places_of(theirs, type).front();
    for (const Place& to : places_of(own, type)) {
      // Banks pad their tensors differently.
      device.stream(Lane::compute)
          .copy(to.region->data(device) + to.offset, from.region->data(device) + from.offset,
                std::min(to.bytes, from.bytes));
    }
  }
  if (own.placement.bank == Bank::frozen) overwritten_.insert(&own);
}

std::vector<Place> DeviceWeights::places_of(const Parameter& tensor, DType type) {
  const Placement& placement = tensor.placement;
  const size_t bytes = placement.size * size_of(type);
  const auto of_type = [&](const WeightRegions& regions) { return type == DType::f32 ? regions.f32 : regions.bf16; };
  if (placement.bank == Bank::frozen) {
    if (!of_type(placement.own)->memory) upload_frozen(tensor, type);
    return {{of_type(placement.own), 0, bytes}};
  }
  const size_t offset = (placement.offset - (type == DType::f32 ? 0 : parameters_.copies_begin())) * size_of(type);
  if (placement.bank == Bank::statistics)
    return {{parameters_.statistics.settled, offset, bytes}, {parameters_.statistics.pending, offset, bytes}};
  std::vector<Place> places{{of_type(parameters_.used()), offset, bytes}};
  if (parameters_.keeps_average()) places.push_back({of_type(parameters_.raw()), offset, bytes});
  return places;
}

const std::shared_ptr<const std::vector<float>>& DeviceWeights::current_frozen() const {
  if (overwritten_.empty()) return frozen_;
  std::vector<float> values = *frozen_;  // a checkpoint that is being written may share them
  for (const Parameter* tensor : std::exchange(overwritten_, {})) {
    const Region& region = *tensor->placement.own.f32;
    rank_.device->copy_now(&values[tensor->placement.offset], region.memory.get(), region.bytes);
  }
  return frozen_ = std::make_shared<const std::vector<float>>(std::move(values));
}

void DeviceWeights::upload(Region& region, std::span<const float> values, DType type) const {
  Device& device = *rank_.device;
  if (values.empty()) return;
  if (type == DType::f32) return device.copy_now(region.data(device), values.data(), values.size_bytes());
  std::vector<unsigned> pairs(values.size() / 2);
  for (size_t i = 0; i < pairs.size(); ++i) pairs[i] = bf16_pair(values[2 * i], values[2 * i + 1]);
  device.copy_now(region.data(device), pairs.data(), std::span(pairs).size_bytes());
}

void DeviceWeights::upload_trainable(const WeightRegions& regions, std::span<const float> values) const {
  upload(*regions.f32, values);
  upload(*regions.bf16, values.subspan(parameters_.copies_begin()), DType::bf16);
}

void DeviceWeights::upload_frozen(const Parameter& tensor, DType type) const {
  if (!frozen_) fail("a program reads {}, whose values the host has forgotten", tensor.name);
  const std::span<const float> values = overwritten_.contains(&tensor) ? *current_frozen() : *frozen_;
  upload(*own_region(tensor, type), values.subspan(tensor.placement.offset, tensor.placement.size), type);
}

std::vector<float> download_floats(Device& device, Region& region) {
  std::vector<float> values(region.bytes / sizeof(float));
  if (!values.empty()) device.copy_now(values.data(), region.data(device), region.bytes);
  return values;
}

}  // namespace lockstep
