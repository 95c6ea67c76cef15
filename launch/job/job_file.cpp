#include "launch/job/job_file.hpp"

#include <algorithm>
#include <cmath>

#include "kernels/core/error.hpp"
#include "kernels/system/warnings.hpp"
#include "launch/job/held_out.hpp"
#include "launch/job/run_record.hpp"
#include "launch/job/sections/read_rows.hpp"
#include "launch/job/sections/readers.hpp"
#include "launch/job/yaml/job_yaml.hpp"
#include "layers/catalog/registry.hpp"
#include "runtime/data/schema/validation.hpp"
#include "runtime/formats/bytes/checksum.hpp"
#include "runtime/formats/words/names.hpp"
#include "runtime/run_folder/run_folder.hpp"
#include "runtime/saved_model/saved_model.hpp"
#include "runtime/weights/weight_files.hpp"

namespace lockstep {
namespace {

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

void record_held_out(Job& job, DataKeys& data) {
  Schema& schema = job.schema;
  Preparation& preparation = data.preparation;
  schema.valid_checksum = schema.test_checksum = "";
  if (!data.folds && (schema.format == 1 || preparation.valid_share + preparation.test_share == 0)) return;
  schema.split_seed = schema.split_seed.value_or(job.settings.seed);
  check_structure(job.train);
  hold_out_sets(job, data);
  if (std::exchange(preparation.valid_share, 0) > 0) schema.valid_checksum = fingerprint_of(job.valid);
  if (std::exchange(preparation.test_share, 0) > 0 || data.folds) schema.test_checksum = fingerprint_of(job.test);
}

void check_stated_shape(const Column& input, Section& keys) {
  const Shape shape = input.example_shape().empty() ? Shape{1} : input.example_shape();
  const Entry stated = keys.or_default("shape", to_text(shape));
  if (read_shape(stated) != shape) stated.refuse("the training input has examples of shape " + to_text(shape));
}

// Returns the notes.
Names open_data(Job& job, DataKeys data, HostStore& store) {
  Names notes = job.schema.format > 1 ? leave_out_scored_files(data) : Names{};
  const int known_examples = job.schema.examples;
  if (data.has_new_inputs) {  // so that the features and their scaling are found as in a first run
    job.schema.examples = 0;
    job.schema.is_inherited = false;
  }
  DataReader reader(store, data.options, job.schema);
  if (data.has_new_targets) reader.expect_new_classes();
  job.train = open_set(data.train, reader, job);
  job.valid = open_set(data.valid, reader, job);
  job.test = open_set(data.test, reader, job);
  job.schema = reader.schema();
  if (job.train.input) job.schema.has_lengths = job.train.length && !data.is_corpus();
  // Inherited weights have seen all of their data but what their own seed held out.
  if (known_examples != job.train.examples()) job.schema.split_seed.reset();
  job.schema.examples = job.train.examples();
  std::ranges::copy(reader.notes(), std::back_inserter(notes));
  return notes;
}

// Writes into the job what `predict` and `export` need when the training data is gone. Returns the notes.
Names fit_to_data(Job& job, DataKeys data, Section keys) {
  record_held_out(job, data);
  if (job.train.input) check_stated_shape(*job.train.input, keys);

  const Names inputs = job.train.input_names();
  const bool is_table = std::ranges::any_of(inputs, [&](const std::string& input) {
    return !job.schema.of_input(input).columns.empty() && !job.model.takes_tokens(input);
  });
  data.preparation.standardize = data.standardize ? *data.standardize : keys.flag("standardize", is_table);
  Names notes = prepare_data(job, data.preparation);
  for (const std::string& input : inputs) {
    if (job.schema.of_input(input).scaling.mean.size() > kMostColumns)
      keys.required("standardize").refuse(fmt::format("the input is past the limit of {} features", kMostColumns));
  }
  job.schema.is_inherited |= data.has_new_inputs;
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

// Such a run learns well, and its result is hardly trained.
void note_slow_average(const Job& job, Names& notes) {
  constexpr double kNoticeableShare = 0.25;
  const TrainSettings& settings = job.settings;
  const int64_t steps =
      settings.steps > 0 ? settings.steps : settings.epochs * ceil_div<int64_t>(job.train.examples(), settings.batch);
  if (const double share = std::pow(settings.ema, steps - 1); steps > 1 && share > kNoticeableShare) {
    notes.push_back(
        fmt::format("train.ema is {}, so after all {} steps the weights of the first step still make up "
                    "{:.0f}% of the result; lower it",
                    settings.ema, steps, 100 * share));
  }
}

// The run whose weights the job starts from, if they are a run's. One that resumes has kept what it took from there.
std::optional<RunRecord> origin_of(const Entry& root, const std::optional<RunRecord>& resumed) {
  if (resumed) return resumed->schema.is_inherited ? resumed : std::nullopt;
  const auto settings = Section(root).find("train");
  const auto init = settings && settings->is_map() ? Section(*settings).find("init") : std::nullopt;
  if (!init || !init->node().IsScalar()) return std::nullopt;
  if (RunFolder::has_folds(init->file_path()))
    init->refuse("that run has a model for each fold; name the folder of one of them");
  return RunRecord::around(init->file_path());
}

// Weights that have learnt from filled gaps get them filled alike, unless the job says otherwise.
void inherit_filling(const Entry& root, const RunRecord& origin) {
  Section own = data_section(root);
  if (own.find("missing")) return;
  YAML::Node data = own.entry().node();
  if (!std::filesystem::exists(origin.folder / RunFolder::kJobFile)) {
    const Missing& missing = origin.schema.read_with.missing;
    if (missing.action == Missing::Action::mean) data["missing"] = "mean";
    if (missing.action == Missing::Action::fill) data["missing"]["fill"] = missing.fill;
    return;
  }
  const auto missing = data_section(parse_job(origin.folder / RunFolder::kJobFile, {})).find("missing");
  if (missing && (missing->is_map() || missing->text() == "mean")) data["missing"] = YAML::Clone(missing->node());
}

// A job without data, whose schema holds what is known before any is read.
Job start_job(const Entry& root, const std::filesystem::path& run, DataKeys& data) {
  const std::optional<RunRecord> resumed = !run.empty() && has_begun(run) ? RunRecord::of_job_file(run) : std::nullopt;
  const std::optional<RunRecord> origin = origin_of(root, resumed);
  if (origin) inherit_filling(root, *origin);
  Job job = read_recipe(root, resumed ? resumed->schema.format : kRunFormat, data, [&](const DataKeys::Text& text) {
    return read_text(origin && origin->tokens == "words" ? origin->folder / RunFolder::kVocabularyFile : text.path);
  });
  if (data.folds && job.model.is_stateful)
    data_section(root).required("folds").refuse(
        "a stateful layer reads its examples in order, so they cannot have folds");
  std::filesystem::path& init = job.settings.init_file;
  if (std::filesystem::is_directory(init) && has_begun(init)) {
    const std::optional<RunRecord> named = RunRecord::of(init);
    init = choose_weights(init, named && named->keeps_best, "").first;
  }
  if (!resumed) check_knows_text(job, origin);

  job.schema.name_parts(data.input_names(), data.target_names());
  job.schema.classes = data.classes;
  for (const auto& [head, classes] : data.classes_by_head) job.schema.of_head(head).classes = classes;
  job.schema.scaling = data.scaling;
  // Weights that are given with the scaling of their inputs have learnt their targets' unit too.
  data.preparation.scales_targets = !data.scaling || init.empty();
  if (origin) job.schema = origin->bequeath(data, job, resumed.has_value());
  if (origin && !data.has_new_inputs) inherit_rows(origin->schema.read_with, data_section(root), data.options);
  if (!resumed) return job;
  data.preparation.scales_targets = false;
  data.preparation.new_heads.clear();
  for (const Head& head : job.all_heads()) {
    const Schema* known =
        resumed->schema.heads.empty() ? &resumed->schema : find_part(resumed->schema.heads, head.name);
    if (known == nullptr) continue;  // the checkpoint refuses such a job
    job.schema.of_head(head.name).has_pixel_targets = known->has_pixel_targets;
    if (head.loss.is_squared_error) job.schema.of_head(head.name).target_scaling = known->target_scaling;
  }
  return job;
}

// The checksums of the data see none of these.
void note_meanings(const Schema& schema, const std::string& suffix, Facts& facts) {
  facts["data.classes" + suffix] = fmt::format("[{}]", listed(schema.classes));
  Checksum classes;  // of all, since that list is cut short
  for (const std::string& name : schema.classes) classes.add(name + '\0');
  facts["the checksum of data.classes" + suffix] = classes.text();
  facts["the checksum of data.standardize" + suffix] =
      Checksum().add(schema.scaling.mean).add(schema.scaling.deviation).text();
  for (const auto* parts : {&schema.inputs, &schema.heads}) {
    for (const Schema& part : *parts) note_meanings(part, " of " + part.name, facts);
  }
}

Job finished(Job job, const DataKeys& data, const Entry& root, const std::filesystem::path& file, Names& notes) {
  std::ranges::copy(fit_to_data(job, data, data_section(root)), std::back_inserter(notes));
  list_options(root.node()["model"], "model", job.layer_options);
  if (data.is_corpus()) note_looking_ahead(job.layer_options, notes);
  note_slow_average(job, notes);
  note_meanings(job.schema, "", job.layer_options);
  if (data.folds) list_options(root.node()["data"]["folds"], "data.folds", job.layer_options);
  job.text = text_of_job(root, file);
  job.schema.read_with = data.options;
  if (!has_own_layers_or_losses()) mark_as_described(job);
  return job;
}

// Each fold fits its own scaling to its own training set.
FoldJobs jobs_of_folds(Job whole, DataKeys data, const Entry& root, const std::filesystem::path& file, Names& notes) {
  for (DataSet* set : {&whole.train, &whole.valid}) *set = data.folds.with_keys(*set);
  YAML::Node keys = data_section(root).entry().node();
  FoldJobs folds;
  for (int fold = 0; fold < data.folds.count; ++fold) {
    data.folds.only = fold;
    keys["folds"]["only"] = fold;
    Names own;
    folds.jobs.push_back(finished(whole, data, root, file, own));
    for (const std::string& note : own) notes.push_back(fmt::format("fold {}: {}", fold, note));
  }
  keys["folds"].remove("only");
  keys["fitted"] = fitted_node(whole.schema);
  folds.text = text_of_job(root, file);
  return folds;
}

FoldJobs read_jobs_into(HostStore& store, Names& notes, const std::filesystem::path& file,
                        const std::vector<std::string>& overrides, const std::filesystem::path& run = {},
                        Watchdog* watchdog = nullptr) {
  const Entry root = parse_job(file, overrides);
  if (watchdog != nullptr) watchdog->set_timeout(read_timeout(root));
  DataKeys data;
  Job job = start_job(root, run, data);
  const int seen_by_origin = job.schema.examples;
  notes = open_data(job, data, store);
  if (!data.folds || data.folds.only) return {{finished(std::move(job), data, root, file, notes)}};
  if (seen_by_origin == job.train.examples() && !job.settings.init_file.empty()) {
    refuse(
        "the weights of train.init were trained on {} examples, as many as {} has, so every fold's model would start "
        "from weights that saw its rows; start from a run on other data",
        seen_by_origin, job.train.name());
  }
  return jobs_of_folds(std::move(job), data, root, file, notes);
}

Job only_job(FoldJobs found, const std::filesystem::path& file) {
  if (found.jobs.size() > 1)
    refuse("{} has folds; read it with read_jobs(), or choose one with data.folds.only", file.string());
  return std::move(found.jobs[0]);
}

}  // namespace

FoldJobs read_jobs(const World& world, const std::filesystem::path& file, const std::vector<std::string>& overrides,
                   const std::filesystem::path& run) {
  FoldJobs found;
  Names notes;
  HostStore::share(
      world, [&](HostStore& store) { found = read_jobs_into(store, notes, file, overrides, run, &world.watchdog()); });
  if (world.is_root()) warn_of_each(notes);
  return found;
}

Job read_job(const World& world, const std::filesystem::path& file, const std::vector<std::string>& overrides,
             const std::filesystem::path& run) {
  FoldJobs found = read_jobs(world, file, overrides, run);
  Job job;
  world.together([&] { job = only_job(std::move(found), file); });
  return job;
}

Job read_job(const std::filesystem::path& file, const std::vector<std::string>& overrides) {
  HostStore store;
  Names notes;
  Job job = only_job(read_jobs_into(store, notes, file, overrides), file);
  warn_of_each(notes);
  return job;
}

}  // namespace lockstep
