#include "runtime/replica/replica.hpp"

#include <algorithm>

#include "runtime/replica/fine_tuning.hpp"
#include "runtime/weights/initial_weights.hpp"

namespace lockstep {
namespace {

DType compute_type_for(Precision precision, DeviceKind device) {
  const bool narrow = precision == Precision::bf16 || (precision == Precision::automatic && device == DeviceKind::cuda);
  return narrow ? DType::bf16 : DType::f32;
}

}  // namespace

Replica::Replica(const Rank& owner, const Job& planned)
    : rank(owner),
      job(planned),
      compute_type(compute_type_for(planned.settings.precision, owner.device->kind())),
      parameters(store_rules_of(planned)) {}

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

void Replica::load(const std::vector<Program*>& programs) {
  units.upload(device());
  weights.provide_frozen(programs);
  std::ranges::for_each(programs, &Program::load);
}

void Replica::start(const std::vector<Program*>& programs) {
  rank.world.together([&] { load(programs); });
  for (Program* program : programs) program->capture();
}

void Replica::start_inference(const std::vector<Program*>& programs) {
  HostWeights given;
  rank.world.together([&] {
    if (!rank.world.is_root()) return;
    const std::filesystem::path& file = job.settings.init_file;
    given = file.empty() ? initial_weights(parameters, job.settings) : stored_weights(parameters, file);
  });
  weights.adopt(std::move(given));
  start(programs);
  weights.forget_frozen();
}

}  // namespace lockstep
