#include "runtime/weights/initial_weights.hpp"

#include "kernels/core/error.hpp"
#include "runtime/weights/weight_files.hpp"

namespace lockstep {

HostWeights initial_weights(const Parameters& parameters, const TrainSettings& settings) {
  if (!settings.fresh.empty() && settings.init_file.empty())
    refuse("train.fresh is for a job that starts from other weights; name those in train.init, or remove train.fresh");
  NamedTensors given;
  if (!settings.init_file.empty()) given = read_weights(settings.init_file, parameters, settings.fresh);
  return pack_weights(parameters, [&](const Parameter& tensor) {
    if (const auto found = given.find(tensor.name); found != given.end()) return std::move(found->second.values);
    return tensor.draw(settings.init && !tensor.is_statistic ? *settings.init : tensor.initializer, settings.seed);
  });
}

HostWeights stored_weights(const Parameters& parameters, const std::filesystem::path& path) {
  return initial_weights(parameters, {.init_file = path});
}

}  // namespace lockstep
