#include "runtime/replica/replica.hpp"

#include <nlohmann/json.hpp>

#include <algorithm>
#include <map>

#include "kernels/core/error.hpp"
#include "runtime/data/schema/weights.hpp"
#include "runtime/replica/weight_files.hpp"

namespace lockstep {
namespace {

DType compute_type_for(Precision precision, DeviceKind device) {
  const bool narrow = precision == Precision::bf16 || (precision == Precision::automatic && device == DeviceKind::cuda);
  return narrow ? DType::bf16 : DType::f32;
}

// The means, the deviations and the variances, each padded to whole blocks of parameters.
std::vector<float> figures_of(const Standardization& scaling) {
  const size_t pitch = round_up(scaling.mean.size(), Parameters::kAlignment);
  std::vector<float> figures(3 * pitch);
  for (size_t i = 0; i < scaling.mean.size(); ++i) {
    figures[i] = static_cast<float>(scaling.mean[i]);
    figures[pitch + i] = static_cast<float>(scaling.deviation[i]);
    figures[2 * pitch + i] = static_cast<float>(scaling.deviation[i] * scaling.deviation[i]);
  }
  return figures;
}

// Returns those float32 weights that the programs read, end to end, and points the programs to their new places.
std::vector<float> close_gaps(const Parameters& parameters, const std::vector<Program*>& programs,
                              std::span<const float> flat) {
  std::vector<float> read;
  std::map<size_t, size_t> moved;  // offsets of parameters
  const auto move = [&](Place& place) {
    if (place.region != parameters.weights()) return;
    const auto next = std::ranges::upper_bound(parameters.all(), place.offset / sizeof(float), {}, &Parameter::offset);
    const size_t begin = std::prev(next)->offset,
                 end = next == parameters.all().end() ? parameters.floats() : next->offset;
    if (moved.try_emplace(begin, read.size()).second) read.insert(read.end(), flat.data() + begin, flat.data() + end);
    place.offset = place.offset - begin * sizeof(float) + moved[begin] * sizeof(float);
  };
  for (Program* program : programs) program->move_inputs(move);
  return read;
}

}  // namespace

Replica::Replica(const Rank& owner, const Job& planned)
    : rank(owner),
      job(planned),
      compute_type(compute_type_for(planned.settings.precision, owner.device->kind())),
      target_figures_(figures_of(planned.schema.target_scaling)),
      target_unit_(make_region(target_figures_.size() * sizeof(float))) {}

double Replica::weight_unit() {
  if (job.loss.normalize != Normalize::mean_weight) return 1;
  if (weight_unit_ == 0)
    weight_unit_ = job.schema.mean_weight > 0 ? job.schema.mean_weight : mean_absolute_weight(job.train);
  return weight_unit_;
}

TargetUnit Replica::target_unit(KernelGraph& graph) const {
  const auto row = [&](size_t index) {
    return graph.persistent({DType::f32, {std::ssize(job.schema.target_scaling.mean)}}, target_unit_,
                            index * target_unit_->bytes / 3);
  };
  return {row(0), row(1), row(2)};
}

Sharding Replica::sharding_for(const DataSet& set, bool training) const {
  const TrainSettings& settings = job.settings;
  if (settings.batch < 1) refuse("train.batch must be at least 1");
  const bool shuffle = settings.shuffle.value_or(!job.model.is_stateful);
  if (shuffle && job.model.is_stateful) {
    refuse(
        "a stateful layer continues each sequence in the next batch, which shuffling would break; set train.shuffle to "
        "false");
  }
  return Sharding::of(set.examples(), settings.batch, rank.world.rank(), rank.world.size(), settings.micro_batch,
                      training && shuffle, settings.seed);
}

bool Replica::has_room_for(std::initializer_list<DataSet> sets) const {
  // CPU ranks would each copy what they can share through the file's mapping.
  constexpr size_t kMostOnCpu = size_t{256} << 20U;
  size_t bytes = 0;
  for (const DataSet& set : sets) bytes += rank.ranks_in_memory() * stored_bytes(set);
  return !job.settings.stream_data && std::ranges::none_of(sets, &DataSet::is_vast) &&
         bytes <= (device().kind() == DeviceKind::cpu ? kMostOnCpu : device().free_bytes() / 2);
}

Peers Replica::peers() const {
  Communicator* link = rank.communicator.get();
  if (link == nullptr) return {};
  const auto in_place = [link](Collective::Kind kind) {
    return [link, kind](Buffer value) {
      const auto routine = std::make_shared<CollectiveRoutine>(*link, Collective{kind, value.spec().stored_elements()});
      value.graph().on(Lane::communication, [&] { value.graph().add(routine, {}, {value}); });
    };
  };
  return {link->ranks, in_place(Collective::Kind::all_reduce), in_place(Collective::Kind::all_gather)};
}

void Replica::tune(const Tuning& kept) {
  const World& world = rank.world;
  world.together([&] {
    if (world.is_root()) tuning = device().tune(kept);
  });
  std::vector<uint8_t> roots = nlohmann::json::to_cbor(tuning);
  world.broadcast_resizing(roots);
  world.together([&] {
    if (!world.is_root()) tuning = device().tune(nlohmann::json::from_cbor(roots).get<Tuning>());
  });
}

std::vector<float> Replica::initial_weights() const {
  const TrainSettings& settings = job.settings;
  if (rank.world.is_root() && !settings.init_file.empty()) return state_in(settings.init_file);
  std::vector<float> flat(state_floats());
  if (!rank.world.is_root()) return flat;
  for (const Parameter& parameter : parameters.all()) {
    parameter.pack(parameter.draw(settings.init.value_or(parameter.initializer), settings.seed), flat);
  }
  for (const Parameter& figures : parameters.statistics.all)
    figures.pack(figures.draw(figures.initializer, 0), std::span(flat).subspan(parameters.floats()));
  return flat;
}

std::vector<float> Replica::state_in(const std::filesystem::path& path) const {
  const NamedTensors tensors = read_weights(path, parameters);
  std::vector<float> flat(state_floats());
  for (const Parameter& parameter : parameters.all()) parameter.pack(tensors.at(parameter.name).values, flat);
  for (const Parameter& figures : parameters.statistics.all)
    figures.pack(tensors.at(figures.name).values, std::span(flat).subspan(parameters.floats()));
  return flat;
}

void Replica::adopt_weights(std::vector<float> flat) {
  rank.world.broadcast(std::as_writable_bytes(std::span(flat)));
  device().copy_now(parameters.weights()->data(device()), flat.data(), parameters.weights()->bytes);
  upload_statistics_and_copies(flat);
}

void Replica::load_weights_for(const std::vector<Program*>& programs) {
  std::vector<float> flat;
  rank.world.together([&] { flat = initial_weights(); });
  rank.world.broadcast(std::as_writable_bytes(std::span(flat)));
  rank.world.together([&] {
    upload_statistics_and_copies(flat);
    const std::vector<float> read = close_gaps(parameters, programs, flat);
    parameters.weights()->bytes = std::span(read).size_bytes();
    if (!read.empty())
      device().copy_now(parameters.weights()->data(device()), read.data(), parameters.weights()->bytes);
  });
}

void Replica::start(const std::vector<Program*>& programs) const {
  rank.world.together([&] { std::ranges::for_each(programs, &Program::load); });
  for (Program* program : programs) program->capture();
}

void Replica::upload_statistics_and_copies(std::span<const float> flat) {
  for (const auto& region : {parameters.statistics.settled, parameters.statistics.pending}) {
    if (region->bytes > 0) device().copy_now(region->data(device()), &flat[parameters.floats()], region->bytes);
  }
  if (target_unit_->bytes > 0)
    device().copy_now(target_unit_->data(device()), target_figures_.data(), target_unit_->bytes);
  if (compute_type != DType::bf16) return;
  const auto copied = flat.first(parameters.floats()).subspan(parameters.copies_begin());
  std::vector<unsigned> pairs(copied.size() / 2);
  for (size_t i = 0; i < pairs.size(); ++i) pairs[i] = bf16_pair(copied[2 * i], copied[2 * i + 1]);
  if (pairs.empty()) return;
  device().copy_now(parameters.bf16_weights()->data(device()), pairs.data(), parameters.bf16_weights()->bytes);
}

void Replica::copy_state(std::byte* to) const {
  for (const auto& region : {parameters.weights(), parameters.statistics.settled}) {
    if (region->bytes > 0) device().stream(Lane::compute).copy(to, region->data(device()), region->bytes);
    to += region->bytes;
  }
}

std::vector<float> Replica::download_state() const {
  std::vector<float> state(state_floats());
  copy_state(std::as_writable_bytes(std::span(state)).data());
  device().finish();
  return state;
}

std::vector<float> Replica::download(Region& region) const {
  std::vector<float> values(region.bytes / sizeof(float));
  device().copy_now(values.data(), region.data(device()), region.bytes);
  return values;
}

NamedTensors Replica::unpack(std::span<const float> flat, const std::string& prefix) const {
  NamedTensors tensors;
  for (const Parameter& parameter : parameters.all())
    tensors[prefix + parameter.name] = {parameter.shape, parameter.unpack(flat)};
  return tensors;
}

NamedTensors Replica::unpack_state(std::span<const float> state, const std::string& prefix) const {
  NamedTensors tensors = unpack(state, prefix);
  for (const Parameter& figures : parameters.statistics.all)
    tensors[prefix + figures.name] = {figures.shape, figures.unpack(state.subspan(parameters.floats()))};
  return tensors;
}

}  // namespace lockstep
