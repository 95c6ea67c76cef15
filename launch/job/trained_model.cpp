#include "launch/job/trained_model.hpp"

#include <algorithm>

#include "kernels/core/error.hpp"
#include "kernels/system/warnings.hpp"
#include "launch/job/held_out.hpp"
#include "launch/job/run_record.hpp"
#include "launch/job/saved_run.hpp"
#include "launch/job/sections/readers.hpp"
#include "launch/job/yaml/job_yaml.hpp"
#include "runtime/data/schema/weights.hpp"
#include "runtime/formats/words/names.hpp"
#include "runtime/replica/pass.hpp"
#include "runtime/replica/share_of_data.hpp"
#include "runtime/run_folder/run_folder.hpp"
#include "runtime/weights/weight_files.hpp"

namespace lockstep {
namespace {

bool means_the_same(const Schema& a, const Schema& b) {
  const auto meaning = [](const Schema& schema) {
    return std::tie(schema.name, schema.features, schema.categories, schema.means, schema.classes, schema.scaling,
                    schema.target_scaling, schema.has_pixels);
  };
  return meaning(a) == meaning(b) && std::ranges::equal(a.inputs, b.inputs, means_the_same) &&
         std::ranges::equal(a.heads, b.heads, means_the_same);
}

void set_weights(TrainedModel& trained, const std::string& choice) {
  Job& job = trained.job;
  if (choice.empty() || choice == "best" || choice == "last") {
    std::tie(job.settings.init_file, trained.weights) = choose_weights(trained.folder, job.keeps_best(), choice);
    return;
  }
  if (!std::filesystem::is_regular_file(choice))
    refuse("--weights takes best, last or a file, and {} is none of them", choice);
  job.settings.init_file = trained.weights = choice;
  const std::optional<RunRecord> origin = RunRecord::around(choice);
  if (origin && !means_the_same(origin->schema, job.schema)) {
    refuse("{} was trained with other features, classes or scaling than {}; give its own run, {}", choice,
           trained.folder.string(), origin->folder.string());
  }
  check_knows_text(job, origin);
}

// The job with its training set, and the shares that were held out of that.
Job split_again(const TrainedModel& trained, DataReader& reader) {
  Job split = trained.job;
  DataKeys keys = trained.data;
  if (split.schema.format > 1) leave_out_scored_files(keys);
  split.train = open_set(keys.train, reader, split);
  if (split.train.examples() != split.schema.examples) {
    refuse("{} now has {} examples, but the run had {}; restore the data, or give --input", split.train.name(),
           split.train.examples(), split.schema.examples);
  }
  hold_out_sets(split, keys);
  return split;
}

}  // namespace

void with_reader(const World& world, const ReadOptions& options, const Schema& schema,
                 const std::function<void(DataReader&)>& work) {
  HostStore::share(world, [&](HostStore& store) {
    DataReader reader(store, options, schema);
    work(reader);
    if (world.is_root()) warn_of_each(reader.notes());
  });
}

TrainedModel read_run(const std::filesystem::path& folder, const std::vector<std::string>& overrides,
                      const std::string& weights, Watchdog* watchdog) {
  if (RunFolder::has_folds(folder))
    refuse("{} has a model for each fold; name one, such as {}", folder.string(),
           RunFolder::of_fold(folder, 0).string());
  if (is_saved_run(folder)) {
    TrainedModel trained = read_saved_run(folder, overrides);
    if (watchdog != nullptr) watchdog->set_timeout(trained.job.settings.timeout);
    set_weights(trained, weights);
    return trained;
  }
  if (!std::filesystem::exists(folder / RunFolder::kJobFile)) {
    refuse(
        "{} is not the folder of a run: it has no {}, nor a {}. If a C++ program made it, start it again to add that",
        folder.string(), RunFolder::kJobFile, RunFolder::kSavedModelFile);
  }
  const Entry root = parse_job(folder / RunFolder::kJobFile, overrides);
  if (watchdog != nullptr) watchdog->set_timeout(read_timeout(root));
  TrainedModel trained;
  trained.folder = folder;
  trained.job = read_recipe(root, kRunFormat, trained.data,
                            [&](const DataKeys::Text&) { return read_text(folder / RunFolder::kVocabularyFile); });
  Section data = data_section(root);
  // A job that was put beside published weights has no `fitted`, and says everything itself.
  const ImageOptions& images = trained.data.options.images;
  const bool has_framing = !images.size.empty();
  const bool has_names = !trained.data.input_names()[0].empty();
  if (!has_names) {
    trained.example_shape = has_framing && !data.find("shape")
                                ? Shape{images.channels == 1 ? 1 : 3, images.size[0], images.size[1]}
                                : read_shape(data.required("shape"));
  }
  const auto fitted =
      has_names || !trained.data.target_names()[0].empty() ? data.required("fitted") : data.find("fitted");
  if (!fitted && trained.data.standardize.value_or(false) && !trained.data.scaling) {
    data.required("standardize")
        .refuse(
            "these weights come without the scaling that their training found; give it as "
            "{mean: [...], deviation: [...]}, or false if there was none");
  }
  trained.job.schema =
      fitted ? read_fitted(*fitted)
             : Schema{.classes = trained.data.classes, .scaling = trained.data.scaling, .has_pixels = has_framing};
  trained.job.schema.read_with = trained.data.options;
  set_weights(trained, weights);
  if (fitted) return trained;
  trained.job.schema.is_inherited = true;
  check_knows_text(trained.job, std::nullopt);
  if (!trained.data.options.categories.empty())
    data.required("categories").refuse("only training finds their values; give a column of 0 and 1 for each value");
  return trained;
}

TrainedModel read_folds(const std::filesystem::path& folder, const std::vector<std::string>& overrides,
                        const std::string& weights, Watchdog* watchdog) {
  if (!weights.empty() && weights != "best" && weights != "last")
    refuse("{} has a model for each fold, so --weights takes only best or last", folder.string());
  const auto read_fold = [&](int fold) {
    const std::filesystem::path own = RunFolder::of_fold(folder, fold);
    if (!has_begun(own))
      refuse("fold {} of {} has no weights yet; finish its training, or name the folder of one fold", fold,
             folder.string());
    return read_run(own, overrides, weights, watchdog);
  };
  TrainedModel all = read_fold(0);
  const DataKeys data = read_data(data_section(parse_job(folder / RunFolder::kJobFile, overrides)).entry());
  if (!data.folds) refuse("{} has folds, but its {} does not; restore that", folder.string(), RunFolder::kJobFile);
  for (int fold = 0; fold < data.folds.count; ++fold) {
    const TrainedModel one = read_fold(fold);
    if (one.data.folds != Folds{data.folds.count, data.folds.by, fold})
      refuse("{} is not fold {} of the job in {}; restore it", one.folder.string(), fold, folder.string());
    all.folds.push_back(one.job);
    if (one.weights != all.weights) all.weights = "best or last";
  }
  all.folder = folder;
  all.data.train = data.train;
  return all;
}

std::pair<DataSet, std::string> TrainedModel::open_held_set(DataReader& reader) const {
  if (is_saved_run(folder)) refuse("the run was made in C++, so its data is not known here; give --input");
  if (!folds.empty()) {
    DataKeys keys = data;
    leave_out_scored_files(keys);
    return {open_set(keys.train, reader, job), "out-of-fold"};
  }
  const Preparation shares{data.preparation.valid_share, data.preparation.test_share};
  for (const bool is_test : {true, false}) {
    const char* name = is_test ? "test" : "valid";
    if (DataSet set = open_set(is_test ? data.test : data.valid, reader, job)) return {set, name};
    if ((is_test ? shares.test_share : shares.valid_share) == 0 && !data.folds) continue;
    const Job split = split_again(*this, reader);
    const DataSet& set = is_test ? split.test : split.valid;
    check_same_rows(folder, job, set, name);
    return {set, name};
  }
  refuse("the job has neither a test nor a valid set; give --input");
}

DataSet TrainedModel::open_training_set(DataReader& reader) const {
  if (is_saved_run(folder) || job.schema.examples == 0)
    refuse("--overtraining needs the training set, which only a run that was trained from a job file names");
  Job split = split_again(*this, reader);
  if (data.preparation.valid_share > 0) check_same_rows(folder, job, split.valid, "valid");
  if (data.preparation.test_share > 0 || data.folds) check_same_rows(folder, job, split.test, "test");
  if (data.preparation.drop_negative_weights) drop_negative_weights(split.train);
  return split.train;
}

void TrainedModel::adopt_classes(const Rank& rank, const DataSet& set, const Names& found) {
  if (found == job.schema.classes) return;
  rank.world.together([&] {
    Replica replica(rank, job);
    Loader loader(*rank.device, set, sharding_for(rank, job, set, false), false);
    const int outputs = Pass(replica, loader, Pass::Purpose::inference).heads()[0].output().values.cols();
    if (std::ssize(found) == std::max(2, outputs)) return;
    refuse(
        "the job does not name the model's classes, and the {} found in {} ({}) do not match its {} output(s); list "
        "all classes in data.classes, in the order of the outputs",
        found.size(), set.name(), listed(found), outputs);
  });
  job.schema.classes = found;
}

void TrainedModel::check_input(const DataSet& set) const {
  for (const std::string& name : names_of_parts(job.schema.inputs)) {
    const DataSet part = set.of_input(name);
    const Schema& known = job.schema.of_input(name);
    if (known.has_lengths && !part.length) {
      refuse("the model was trained with lengths, but {} has none, so its padding would count as data; give --length",
             part.name());
    }
    const Shape shape = part.input->example_shape(), trained = name.empty() ? example_shape : known.shape;
    if (!job.accepts(shape, trained, name)) {
      refuse("{} has examples of shape {}, but the model was trained on shape {}", part.name(), to_text(shape),
             to_text(trained));
    }
  }
}

}  // namespace lockstep
