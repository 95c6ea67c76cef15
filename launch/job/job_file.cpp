#include "launch/job/job_file.hpp"

#include <boost/algorithm/string/classification.hpp>
#include <boost/algorithm/string/split.hpp>

#include <charconv>

#include "kernels/core/error.hpp"
#include "kernels/core/files.hpp"
#include "launch/job/readers.hpp"
#include "runtime/train/run_folder.hpp"

namespace lockstep {
namespace {

constexpr size_t kLargestJobFile = size_t{4} << 20U;
constexpr int kDeepestNesting = 64;
constexpr int kMostValues = 100'000;

// A copy without aliases and without line numbers.
YAML::Node expanded(const YAML::Node& node, int depth, int& budget) {
  if (depth > kDeepestNesting || --budget < 0) {
    throw YAML::Exception(node.Mark(),
                          fmt::format("past the limit of {} levels or {} values", kDeepestNesting, kMostValues));
  }
  if (node.IsScalar()) return YAML::Node(node.Scalar());
  YAML::Node copy(node.Type());
  copy.SetStyle(node.Style());
  for (const auto& item : node) {
    if (node.IsSequence()) {
      copy.push_back(expanded(item, depth + 1, budget));
    } else {
      copy.force_insert(expanded(item.first, depth + 1, budget), expanded(item.second, depth + 1, budget));
    }
  }
  return copy;
}

YAML::Node without_lines(const YAML::Node& node) {
  int budget = kMostValues;
  return expanded(node, 0, budget);
}

void apply_override(const YAML::Node& root, const std::string& assignment) {
  const size_t equals = assignment.find('=');
  if (equals == std::string::npos || equals == 0)
    refuse("--set {}: expected a key and a value, such as train.epochs=3", assignment);
  std::vector<std::string> keys;
  boost::split(keys, assignment.substr(0, equals), boost::is_any_of("."));
  YAML::Node node = root;
  for (const std::string& key : keys) {
    if (node.IsSequence()) {
      size_t index = node.size();
      const bool is_number = std::from_chars(key.data(), key.data() + key.size(), index).ptr == key.data() + key.size();
      if (!is_number || index >= node.size())
        refuse("--set {}: '{}' is no index into a list of {}", assignment, key, node.size());
      node.reset(node[index]);
      continue;
    }
    if (node.IsScalar() && node.Scalar() != key)
      refuse("--set {}: the job has '{}' there, not '{}'", assignment, node.Scalar(), key);
    if (node.IsScalar()) node = YAML::Node(YAML::NodeType::Map);
    if (keys.size() == 2 && keys[0] == "train" && (key == "epochs" || key == "steps"))
      node.remove(key == "epochs" ? "steps" : "epochs");
    node.reset(node[key]);
  }
  node = without_lines(YAML::Load(assignment.substr(equals + 1)));
}

Entry parse(const std::filesystem::path& file, const std::vector<std::string>& overrides) {
  open_to_read(file);
  if (std::filesystem::file_size(file) > kLargestJobFile)
    refuse("{} is past the limit of {} for a job file", file.string(), bytes_to_text(kLargestJobFile));
  std::string source = file.string();
  try {
    const YAML::Node root = YAML::Load(read_file(file));
    if (!root.IsMap()) refuse("{} is not a job file: expected the keys data, model, loss, optimizer and train", source);
    without_lines(root);  // refuses aliases that loop or explode
    for (const std::string& assignment : overrides) {
      source = "--set " + assignment;
      apply_override(root, assignment);
    }
    return {root, "", file};
  } catch (const YAML::Exception& error) {
    refuse("{}, line {}: not valid YAML: {}", source, error.mark.line + 1, error.msg);
  }
}

// `open_data` is given the data's entry, and returns the size of its vocabulary, or 0.
Job read_recipe(const Entry& root, const std::function<int(const Entry&)>& open_data) {
  Job job;
  root.section([&](Section& keys) {
    const Entry data = keys.required("data");
    const Entry model = keys.required("model");
    const Entry settings = keys.required("train");
    job.loss = read_loss(keys.required("loss"));
    job.optimizer = read_optimizer(keys.required("optimizer"));
    job.schedule = read_schedule(keys.or_default("schedule", "constant"));
    keys.refuse_unknown_keys();  // before the data, which may be slow to open
    job.model = read_model(model, open_data(data));
    job.settings = read_settings(settings, job.model.is_stateful);
  });
  return job;
}

// Each value below `node` under its --set key. Numbers are respelled, so that 0.10 is the same as 0.1.
void list_options(const YAML::Node& node, const std::string& key, Facts& facts) {
  if (node.IsScalar()) {
    float number = 0;
    facts[key] = YAML::convert<float>::decode(node, number) ? fmt::format("{}", number) : node.Scalar();
  }
  if (node.IsSequence()) facts[key] = fmt::format("a list of {}", node.size());
  for (int index = 0; const auto& item : node) {
    if (node.IsSequence()) {
      list_options(item, fmt::format("{}.{}", key, index++), facts);
    } else {
      list_options(item.second, key + "." + item.first.Scalar(), facts);
    }
  }
}

std::shared_ptr<const Vocabulary> read_vocabulary(const Entry& train, const std::filesystem::path& folder) {
  const auto tokens = train.is_map() ? Section(train).find("tokens") : std::nullopt;
  if (!tokens) return nullptr;
  return std::make_shared<Vocabulary>(
      tokens->text() == "words" ? Vocabulary::of_words(read_text(folder / RunFolder::kVocabularyFile)) : Vocabulary());
}

}  // namespace

Job read_job(const std::filesystem::path& file, const std::vector<std::string>& overrides) {
  const Entry root = parse(file, overrides);
  std::unique_ptr<OpenedData> data;
  Job job = read_recipe(root, [&](const Entry& entry) {
    data = std::make_unique<OpenedData>(entry);
    return data->vocabulary() ? data->vocabulary()->size() : 0;
  });
  data->hand_to(job);
  list_options(root.node()["model"], "model", job.layer_options);
  job.text = YAML::Dump(without_lines(root.node())) + "\n";
  return job;
}

TrainedModel read_run(const std::filesystem::path& folder, const std::vector<std::string>& overrides) {
  for (const char* name : {RunFolder::kJobFile, RunFolder::kWeightsFile}) {
    if (!std::filesystem::exists(folder / name))
      refuse("{} is not the folder of a finished run: it has no {}", folder.string(), name);
  }
  TrainedModel trained;
  std::shared_ptr<const Vocabulary> vocabulary;
  trained.job = read_recipe(parse(folder / RunFolder::kJobFile, overrides), [&](const Entry& data) {
    if (!data.is_map()) data.refuse("expected keys with values");
    trained.example_shape = read_shape(Section(data).required("shape"));
    vocabulary = read_vocabulary(Section(data).required("train"), folder);
    return 0;
  });
  trained.job.vocabulary = vocabulary;
  trained.job.settings.init_file = folder / RunFolder::kWeightsFile;
  return trained;
}

void TrainedModel::check_input(const Column& input) const {
  if (!job.accepts(input.example_shape(), example_shape)) {
    refuse("{} has examples of shape {}, but the model was trained on shape {}", input.name(),
           to_text(input.example_shape()), to_text(example_shape));
  }
}

}  // namespace lockstep
