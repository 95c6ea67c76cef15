#include "runtime/train/checkpoints/snapshot.hpp"

#include <algorithm>
#include <type_traits>

#include "kernels/core/error.hpp"

namespace lockstep {
namespace {

constexpr const char* kOwesValidation = "owes_validation";  // optional, so that the format stays the same

// Whoever only wants the model reads the first, so with train.ema that is the average.
constexpr const char *kWeightsPrefix = "weights/", *kRawPrefix = "raw/";

std::string moment_prefix(size_t index) { return fmt::format("moment{}/", index); }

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
  checksum.add(weights.trainable).add(weights.raw).add(weights.statistics);
  for (const std::vector<float>& values : std::span(moments).first(is_sharded ? 0 : moments.size()))
    checksum.add(values);
  return checksum.add(fmt::format("{} {} {}", run.steps_done, update.updates, update.plateau_factor)).text();
}

void Snapshot::gather(const World& world) {
  for (size_t index = 0; is_sharded && index < moments.size(); ++index) moments[index] = world.gather(moments[index]);
  for (auto& entry : carried) entry.second = world.gather(entry.second);
}

Snapshot take_snapshot(Plan& plan, const RunState& run) {
  const Replica& replica = plan.replica();
  Loader& loader = plan.step().loader();
  Snapshot snapshot{run, plan.step().update_state()};
  snapshot.is_sharded = plan.step().exchange().options().sharded;
  snapshot.weights = replica.weights.download();
  for (const auto& moment : plan.step().exchange().moments())
    snapshot.moments.push_back(download_floats(replica.device(), *moment));
  const int share = loader.sharding().share;
  for (const auto& [name, units] : loader.carried().units) {
    std::vector<float>& lanes = snapshot.carried[name] = std::vector<float>(static_cast<size_t>(share) * units);
    copy_rows(download_floats(replica.device(), *loader.carried().stores.at(name)).data(), pitch_for(units),
              lanes.data(), units, share, units);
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

  replica.weights.adopt(std::move(snapshot.weights));
  snapshot.moments.resize(step.exchange().moments().size());
  for (size_t index = 0; const auto& moment : step.exchange().moments()) {
    std::vector<float> values = std::move(snapshot.moments[index++]);
    values.resize(replica.parameters.floats(Bank::trainable));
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
  snapshot.run.for_each_later_field([&](const char* name, double value) { checkpoint.numbers[name] = value; });
  if (snapshot.run.owes_validation) checkpoint.numbers[kOwesValidation] = 1;
  const Parameters& parameters = plan.replica().parameters;
  checkpoint.tensors = unpack_weights(parameters, snapshot.weights, kWeightsPrefix);
  if (parameters.keeps_average())
    checkpoint.tensors.merge(unpack_trainable(parameters, snapshot.weights.raw, kRawPrefix));
  snapshot.weights = {};
  for (size_t index = 0; index < snapshot.moments.size(); ++index) {
    std::vector<float> moment = std::move(snapshot.moments[index]);
    if (snapshot.is_sharded) moment = plan.step().exchange().join_parts(moment);
    checkpoint.tensors.merge(unpack_trainable(parameters, moment, moment_prefix(index)));
  }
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
  snapshot.update.updates = static_cast<int>(checkpoint.count("updates", kMostSteps));
  snapshot.update.plateau_factor = static_cast<float>(checkpoint.number("plateau_factor"));
  snapshot.run.for_each_field([&]<class Field>(const char* name, Field& field) {
    if constexpr (std::is_floating_point_v<Field>) {
      field = checkpoint.number(name);
    } else {
      field = static_cast<Field>(checkpoint.count(name, sizeof(Field) > sizeof(int) ? 1LL << 53 : kMostSteps));
    }
  });
  snapshot.run.for_each_later_field([&](const char* name, double& field) {
    if (checkpoint.numbers.contains(name)) field = checkpoint.number(name);
  });
  snapshot.run.owes_validation = checkpoint.numbers.contains(kOwesValidation);
  const Parameters& parameters = plan.replica().parameters;
  const auto under = [&checkpoint](const std::string& prefix) {
    return [&checkpoint, prefix](const Parameter& tensor) {
      return values_of(checkpoint, prefix + tensor.name, tensor.shape);
    };
  };
  snapshot.weights = pack_weights(parameters, under(kWeightsPrefix));
  if (parameters.keeps_average()) snapshot.weights.raw = pack_trainable(parameters, under(kRawPrefix));
  for (size_t index = 0; index < plan.step().exchange().moments().size(); ++index)
    snapshot.moments.push_back(pack_trainable(parameters, under(moment_prefix(index))));
  Loader& loader = plan.step().loader();
  for (const auto& [name, units] : loader.carried().units)
    snapshot.carried[name] = values_of(checkpoint, "carried/" + name, {loader.sharding().batch, units});
  return snapshot;
}

}  // namespace lockstep
