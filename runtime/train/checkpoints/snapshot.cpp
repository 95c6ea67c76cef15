#include "runtime/train/checkpoints/snapshot.hpp"

#include <algorithm>
#include <type_traits>

#include "kernels/core/error.hpp"

namespace lockstep {
namespace {

constexpr std::string_view kKernelPrefix = "the kernel for ";
constexpr const char* kOwesValidation = "owes_validation";  // optional, so that the format stays the same

std::string flat_prefix(size_t index) { return index == 0 ? "weights/" : fmt::format("moment{}/", index - 1); }

const std::vector<float>& values_of(const Checkpoint& checkpoint, const std::string& name, const Shape& shape) {
  const auto found = checkpoint.tensors.find(name);
  if (found == checkpoint.tensors.end() || found->second.shape != shape)
    refuse("the checkpoint has no tensor {} of shape {}, so its model is another", name, to_text(shape));
  return found->second.values;
}

// A store on the device has padded rows.
void copy_rows(const float* from, size_t from_pitch, float* to, size_t to_pitch, int rows, int units) {
  for (int row = 0; row < rows; ++row) std::copy_n(from + row * from_pitch, units, to + row * to_pitch);
}

}  // namespace

std::string Snapshot::replica_checksum() const {
  Checksum checksum;
  for (const std::vector<float>& values : std::span(flat).first(is_sharded ? 1 : flat.size())) checksum.add(values);
  return checksum.add(fmt::format("{} {} {}", run.steps_done, update.updates, update.plateau_factor)).text();
}

void Snapshot::gather(const World& world) {
  for (size_t index = 1; is_sharded && index < flat.size(); ++index) flat[index] = world.gather(flat[index]);
  for (auto& entry : carried) entry.second = world.gather(entry.second);
}

Snapshot take_snapshot(Plan& plan, const RunState& run) {
  const Replica& replica = plan.replica();
  Loader& loader = plan.step().loader();
  Snapshot snapshot{run, plan.step().update_state()};
  snapshot.is_sharded = plan.step().exchange().options().sharded;
  snapshot.flat.push_back(replica.download_state());
  for (const auto& moment : plan.step().exchange().moments()) snapshot.flat.push_back(replica.download(*moment));
  const int share = loader.sharding().share;
  for (const auto& [name, units] : loader.carried().units) {
    std::vector<float>& lanes = snapshot.carried[name] = std::vector<float>(static_cast<size_t>(share) * units);
    copy_rows(replica.download(*loader.carried().stores.at(name)).data(), pitch_for(units), lanes.data(), units, share,
              units);
  }
  return snapshot;
}

RunState restore_snapshot(Plan& plan, Snapshot snapshot) {
  Replica& replica = plan.replica();
  const World& world = replica.rank.world;
  Device& device = replica.device();
  TrainingStep& step = plan.step();
  world.broadcast(std::as_writable_bytes(std::span(&snapshot.run, 1)));
  world.broadcast(std::as_writable_bytes(std::span(&snapshot.update, 1)));
  step.set_update_state(snapshot.update);
  step.loader().seek(snapshot.run.steps_done);

  snapshot.flat.resize(1 + step.exchange().moments().size(), std::vector<float>(replica.parameters.floats()));
  snapshot.flat[0].resize(replica.state_floats());
  replica.adopt_weights(std::move(snapshot.flat[0]));
  for (size_t index = 1; const auto& moment : step.exchange().moments()) {
    std::vector<float>& values = snapshot.flat[index++];
    world.broadcast(std::as_writable_bytes(std::span(values)));
    device.copy_now(moment->data(device), step.exchange().own_part(values).data(), moment->bytes);
  }

  const size_t share = step.loader().sharding().share;
  for (const auto& [name, units] : step.loader().carried().units) {
    std::vector<float>& lanes = snapshot.carried[name];
    lanes.resize(share * world.size() * units);  // the last ranks' shares may reach past the batch
    world.broadcast(std::as_writable_bytes(std::span(lanes)));
    Region& store = *step.loader().carried().stores.at(name);
    std::vector<float> padded(store.bytes / sizeof(float));
    copy_rows(&lanes[share * world.rank() * units], units, padded.data(), pitch_for(units), share, units);
    device.copy_now(store.data(device), padded.data(), store.bytes);
  }
  return snapshot.run;
}

Checkpoint to_checkpoint(Plan& plan, Snapshot snapshot) {
  Checkpoint checkpoint;
  for (const auto& [problem, choice] : plan.replica().tuning)
    checkpoint.job[std::string(kKernelPrefix) + problem] = choice;
  checkpoint.numbers = {{"updates", snapshot.update.updates}, {"plateau_factor", snapshot.update.plateau_factor}};
  snapshot.run.for_each_field(
      [&](const char* name, auto value) { checkpoint.numbers[name] = static_cast<double>(value); });
  if (snapshot.run.owes_validation) checkpoint.numbers[kOwesValidation] = 1;
  for (size_t index = 1; snapshot.is_sharded && index < snapshot.flat.size(); ++index)
    snapshot.flat[index] = plan.step().exchange().join_parts(snapshot.flat[index]);
  checkpoint.tensors = plan.replica().unpack_state(std::exchange(snapshot.flat[0], {}), flat_prefix(0));
  for (size_t index = 1; index < snapshot.flat.size(); ++index)
    checkpoint.tensors.merge(plan.replica().unpack(std::exchange(snapshot.flat[index], {}), flat_prefix(index)));
  Loader& loader = plan.step().loader();
  for (auto& [name, lanes] : snapshot.carried) {
    const Shape shape{loader.sharding().batch, loader.carried().units.at(name)};
    lanes.resize(element_count(shape));
    checkpoint.tensors["carried/" + name] = {shape, std::move(lanes)};
  }
  return checkpoint;
}

Snapshot from_checkpoint(Plan& plan, const Checkpoint& checkpoint) {
  Snapshot snapshot;
  for (const auto& [name, choice] : checkpoint.job) {
    if (name.starts_with(kKernelPrefix)) snapshot.tuning[name.substr(kKernelPrefix.size())] = choice;
  }
  snapshot.update.updates = static_cast<int>(checkpoint.count("updates", kMostElements));
  snapshot.update.plateau_factor = static_cast<float>(checkpoint.number("plateau_factor"));
  snapshot.run.for_each_field([&]<class Field>(const char* name, Field& field) {
    if constexpr (std::is_floating_point_v<Field>) {
      field = checkpoint.number(name);
    } else {
      field = static_cast<Field>(checkpoint.count(name, sizeof(Field) > sizeof(int) ? 1LL << 53 : kMostElements));
    }
  });
  snapshot.run.owes_validation = checkpoint.numbers.contains(kOwesValidation);
  const Parameters& parameters = plan.replica().parameters;
  for (size_t index = 0; index <= plan.step().exchange().moments().size(); ++index) {
    std::vector<float>& flat = snapshot.flat.emplace_back(parameters.floats());
    for (const Parameter& parameter : parameters.all())
      parameter.pack(values_of(checkpoint, flat_prefix(index) + parameter.name, parameter.shape), flat);
  }
  snapshot.flat[0].resize(plan.replica().state_floats());
  for (const Parameter& figures : parameters.statistics.all) {
    figures.pack(values_of(checkpoint, flat_prefix(0) + figures.name, figures.shape),
                 std::span(snapshot.flat[0]).subspan(parameters.floats()));
  }
  Loader& loader = plan.step().loader();
  for (const auto& [name, units] : loader.carried().units)
    snapshot.carried[name] = values_of(checkpoint, "carried/" + name, {loader.sharding().batch, units});
  return snapshot;
}

}  // namespace lockstep
