#include "launch/job/job_file.hpp"

#include <boost/algorithm/string/classification.hpp>
#include <boost/algorithm/string/split.hpp>

#include <charconv>

#include "comm/abort.hpp"
#include "kernels/core/error.hpp"
#include "kernels/core/files.hpp"
#include "launch/job/readers.hpp"
#include "runtime/formats/checksum.hpp"
#include "runtime/formats/names.hpp"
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

// `read_words` is called for a text of words.
Job read_recipe(const Entry& root, DataKeys& data,
                const std::function<std::string(const DataKeys::Text&)>& read_words) {
  Job job;
  root.section([&](Section& keys) {
    const Entry sets = keys.required("data");
    const Entry model = keys.required("model");
    const Entry settings = keys.required("train");
    job.loss = read_loss(keys.required("loss"));
    job.optimizer = read_optimizer(keys.required("optimizer"));
    job.schedule = read_schedule(keys.or_default("schedule", "constant"));
    keys.refuse_unknown_keys();
    data = read_data(sets);
    job.augmentation = data.augmentation;
    if (const auto* text = std::get_if<DataKeys::Text>(&data.train))
      job.vocabulary =
          std::make_shared<Vocabulary>(text->words ? Vocabulary::of_words(read_words(*text)) : Vocabulary());
    const int without_text = std::holds_alternative<TokenCorpus>(data.train) ? kVocabularyOfEmbedding : 0;
    job.model = read_model(model, job.vocabulary ? job.vocabulary->size() : without_text);
    job.settings = read_settings(settings, job.model.is_stateful);
  });
  return job;
}

Section data_section(const Entry& root) { return Section(Section(root).required("data")); }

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

// Writes into the job what `predict` and `export` need when the training data is gone. Returns the notes.
Names open_data(Job& job, DataKeys data, Section keys, HostStore& store) {
  DataReader reader(store, data.options, {.classes = data.classes, .scaling = data.scaling});
  job.train = open_set(data.train, reader, job);
  job.valid = open_set(data.valid, reader, job);
  job.test = open_set(data.test, reader, job);
  job.schema = reader.schema();
  job.schema.examples = job.train.examples();

  Shape shape = job.train.input->example_shape();
  if (shape.empty()) shape = {1};
  const Entry stated = keys.or_default("shape", to_text(shape));
  if (read_shape(stated) != shape) stated.refuse("the training input has examples of shape " + to_text(shape));

  const bool is_table = !job.schema.columns.empty();
  data.preparation.standardize =
      data.standardize ? *data.standardize : keys.flag("standardize", is_table && !job.model.takes_tokens());
  Names notes = reader.notes();
  std::ranges::copy(prepare_data(job, data.preparation), std::back_inserter(notes));
  if (job.schema.scaling.mean.size() > kMostColumns)
    keys.required("standardize").refuse(fmt::format("the input is past the limit of {} features", kMostColumns));
  keys.entry().node()["fitted"] = fitted_node(job.schema);
  return notes;
}

// Such a model reads its targets from its input, and its scores look excellent.
void note_looking_ahead(const Facts& layer_options, Names& notes) {
  for (const auto& [key, value] : layer_options) {
    const bool is_causal = key.ends_with(".attention.causal");
    if ((is_causal || key.ends_with(".bidirectional")) && YAML::Node(value).as<bool>(is_causal) != is_causal) {
      notes.push_back(fmt::format("{} is {}, so the model sees the tokens that it is to predict; set it to {}", key,
                                  value, is_causal));
    }
  }
}

Job read_job_into(HostStore& store, Names& notes, const std::filesystem::path& file,
                  const std::vector<std::string>& overrides) {
  const Entry root = parse(file, overrides);
  DataKeys data;
  Job job = read_recipe(root, data, [](const DataKeys::Text& text) { return read_text(text.path); });
  notes = open_data(job, data, data_section(root), store);
  list_options(root.node()["model"], "model", job.layer_options);
  if (data.is_corpus()) note_looking_ahead(job.layer_options, notes);
  // The checksums of the data see neither of these.
  job.layer_options["data.classes"] = fmt::format("[{}]", listed(job.schema.classes));
  job.layer_options["the checksum of data.standardize"] =
      Checksum().add(job.schema.scaling.mean).add(job.schema.scaling.deviation).text();
  try {
    job.text = YAML::Dump(without_lines(root.node())) + "\n";
  } catch (const YAML::Exception& error) {
    refuse("{}, with its defaults and its columns, is {}", file.string(), error.msg);
  }
  return job;
}

void print_notes(const Names& notes) {
  for (const std::string& note : notes) print_warning(note);
}

}  // namespace

Job read_job(const World& world, const std::filesystem::path& file, const std::vector<std::string>& overrides) {
  Job job;
  Names notes;
  HostStore::share(world, [&](HostStore& store) { job = read_job_into(store, notes, file, overrides); });
  if (world.is_root()) print_notes(notes);
  return job;
}

Job read_job(const std::filesystem::path& file, const std::vector<std::string>& overrides) {
  HostStore store;
  Names notes;
  Job job = read_job_into(store, notes, file, overrides);
  print_notes(notes);
  return job;
}

void with_reader(const World& world, const ReadOptions& options, const Schema& schema,
                 const std::function<void(DataReader&)>& work) {
  HostStore::share(world, [&](HostStore& store) {
    DataReader reader(store, options, schema);
    work(reader);
    if (world.is_root()) print_notes(reader.notes());
  });
}

TrainedModel read_run(const std::filesystem::path& folder, const std::vector<std::string>& overrides) {
  for (const char* name : {RunFolder::kJobFile, RunFolder::kWeightsFile}) {
    if (!std::filesystem::exists(folder / name))
      refuse("{} is not the folder of a finished run: it has no {}", folder.string(), name);
  }
  const Entry root = parse(folder / RunFolder::kJobFile, overrides);
  TrainedModel trained;
  trained.job = read_recipe(root, trained.data,
                            [&](const DataKeys::Text&) { return read_text(folder / RunFolder::kVocabularyFile); });
  Section data = data_section(root);
  // A job that was put beside published weights has no `fitted`, and says everything itself.
  const ImageOptions& images = trained.data.options.images;
  const bool has_framing = !images.size.empty();
  trained.example_shape = has_framing && !data.find("shape")
                              ? Shape{images.channels == 1 ? 1 : 3, images.size[0], images.size[1]}
                              : read_shape(data.required("shape"));
  const bool needs_fitted = trained.data.standardize.value_or(false) && !trained.data.scaling;
  const auto fitted = needs_fitted ? data.required("fitted") : data.find("fitted");
  trained.job.schema =
      fitted ? read_fitted(*fitted)
             : Schema{.classes = trained.data.classes, .scaling = trained.data.scaling, .has_pixels = has_framing};
  trained.job.settings.init_file = folder / RunFolder::kWeightsFile;
  return trained;
}

std::pair<DataSet, std::string> TrainedModel::open_held_set(DataReader& reader) const {
  const Preparation shares{data.preparation.valid_share, data.preparation.test_share};
  for (const bool is_test : {true, false}) {
    const char* name = is_test ? "test" : "valid";
    if (DataSet set = open_set(is_test ? data.test : data.valid, reader, job)) return {set, name};
    if ((is_test ? shares.test_share : shares.valid_share) == 0) continue;
    Job split = job;
    split.train = open_set(data.train, reader, job);
    if (split.train.examples() != job.schema.examples) {
      refuse("{} now has {} examples, but the run held its {} set out of {}; restore the data, or give --input",
             split.train.input->name(), split.train.examples(), name, job.schema.examples);
    }
    prepare_data(split, shares);
    return {is_test ? split.test : split.valid, name};
  }
  refuse("the job has neither a test nor a valid set; give --input");
}

void TrainedModel::check_input(const Column& input) const {
  if (!job.accepts(input.example_shape(), example_shape)) {
    refuse("{} has examples of shape {}, but the model was trained on shape {}", input.name(),
           to_text(input.example_shape()), to_text(example_shape));
  }
}

}  // namespace lockstep
