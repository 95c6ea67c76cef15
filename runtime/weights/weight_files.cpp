#include "runtime/weights/weight_files.hpp"

#include <boost/algorithm/string/erase.hpp>

#include <algorithm>
#include <cmath>

#include "kernels/core/error.hpp"
#include "kernels/system/read_errors.hpp"
#include "runtime/run_folder/run_folder.hpp"

namespace lockstep {
namespace {

namespace fs = std::filesystem;

constexpr const char* kCheckpoints = "checkpoints";
constexpr std::string_view kWeightsPrefix = "weights/";  // in a checkpoint

NamedTensors weights_in(Checkpoint checkpoint) {
  NamedTensors weights;
  for (auto& [name, tensor] : checkpoint.tensors) {
    if (name.starts_with(kWeightsPrefix)) weights[name.substr(kWeightsPrefix.size())] = std::move(tensor);
  }
  return weights;
}

NamedTensors tensors_in(const fs::path& path) {
  if (!fs::is_directory(path)) {
    Metadata metadata;
    NamedTensors tensors = read_safetensors(path, &metadata);
    if (!metadata.contains("lockstep_checkpoint")) return tensors;
    try {
      return weights_in(read_checkpoint(path));
    } catch (const DamagedCheckpoint& error) {
      refuse("{}", error.what());
    }
  }
  if (path.filename() != kCheckpoints) return tensors_in(last_weights_of(path));
  std::optional<Checkpoint> newest = CheckpointFolder(path).newest();
  if (!newest) refuse("{} holds no whole checkpoint", path.string());
  return weights_in(std::move(*newest));
}

// PyTorch counts a norm's batches, which a fixed momentum does not need.
bool is_batch_count(const Parameters& parameters, const std::string& name) {
  const std::string layer = name.substr(0, name.rfind('.') + 1);
  return name == layer + "num_batches_tracked" && parameters.find(layer + "running_mean") != nullptr;
}

// torch.compile and DistributedDataParallel put their own names before a module's. A layer may have such a name too.
std::string unwrapped(std::string name, const Parameters& parameters) {
  const auto is_known = [&] { return parameters.find(name) != nullptr || is_batch_count(parameters, name); };
  if (!is_known()) boost::erase_all(name, "_orig_mod.");
  while (!is_known() && name.starts_with("module.")) name.erase(0, name.find('.') + 1);
  return name;
}

}  // namespace

void check_holds(const NamedTensors& tensors, const Parameter& parameter, const std::string& file) {
  const auto found = tensors.find(parameter.name);
  if (found == tensors.end())
    refuse("{} has no tensor {}; layers are named by their index, or by `name`", file, parameter.name);
  const HostTensor& tensor = found->second;
  if (tensor.shape != parameter.shape) {
    refuse("{}: tensor {} has shape {}, but the model and its input need {}", file, parameter.name,
           to_text(tensor.shape), to_text(parameter.shape));
  }
  if (std::ssize(tensor.values) != element_count(tensor.shape))
    refuse("{}: tensor {} has {} values, which do not fill its shape", file, parameter.name, tensor.values.size());
  if (!std::ranges::all_of(tensor.values, [](float value) { return std::isfinite(value); }))
    refuse("{}: tensor {} holds NaN or infinity", file, parameter.name);
  if (parameter.name.ends_with(".running_var") && std::ranges::min(tensor.values) < 0)
    refuse("{}: tensor {} holds a negative variance", file, parameter.name);
}

bool has_begun(const fs::path& run) {
  // A folder that cannot be used is refused when it is opened.
  return type_of_file(run / RunFolder::kWeightsFile) != fs::file_type::not_found ||
         (type_of_file(run / kCheckpoints) == fs::file_type::directory &&
          !CheckpointFolder(run / kCheckpoints).files().empty());
}

// A run that is being extended still has the weights of its earlier end, but no report.
fs::path last_weights_of(const fs::path& run) {
  fs::path file = run / RunFolder::kWeightsFile;
  if (fs::exists(file) && fs::exists(run / RunFolder::kReportFile)) return file;
  const CheckpointFolder checkpoints(run / kCheckpoints);
  if (!checkpoints.files().empty()) return checkpoints.path();
  if (!fs::exists(file)) refuse("{} has neither {} nor a checkpoint", run.string(), RunFolder::kWeightsFile);
  return file;
}

std::optional<fs::path> run_around(const fs::path& weights) {
  fs::path path = fs::weakly_canonical(weights);
  if (path.filename() == kCheckpoints) return path.parent_path();
  if (fs::is_directory(path)) return path;
  if (path.parent_path().filename() == kCheckpoints) return path.parent_path().parent_path();
  const bool is_named_so = path.filename() == RunFolder::kWeightsFile || path.filename() == RunFolder::kBestWeightsFile;
  return is_named_so ? std::optional(path.parent_path()) : std::nullopt;
}

NamedTensors read_weights(const fs::path& path, const Parameters& parameters, const Patterns& fresh) {
  NamedTensors tensors;
  for (auto& [stored, tensor] : tensors_in(path)) {
    const std::string name = unwrapped(stored, parameters);
    if (matches(fresh, name)) continue;
    if (!tensors.try_emplace(name, std::move(tensor)).second)
      refuse("{} holds tensor {} twice, once as {}; remove one", path.string(), name, stored);
  }
  for (const Parameter* wanted : parameters.tensors()) {
    try {
      if (!matches(fresh, wanted->name)) check_holds(tensors, *wanted, path);
    } catch (const InputError& error) {
      refuse("{}{}", error.what(), wanted->is_trainable() ? ". To train it anew, list it in train.fresh" : "");
    }
  }
  for (const auto& [name, tensor] : tensors) {
    if (parameters.find(name) == nullptr && !is_batch_count(parameters, name))
      refuse("{} holds tensor {}, which the model lacks; remove it or add its layer", path.string(), name);
  }
  return tensors;
}

}  // namespace lockstep
