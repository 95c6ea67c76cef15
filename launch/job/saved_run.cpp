#include "launch/job/saved_run.hpp"

#include "kernels/core/error.hpp"
#include "launch/job/sections/readers.hpp"
#include "launch/job/yaml/job_yaml.hpp"
#include "runtime/run_folder/run_folder.hpp"
#include "runtime/saved_model/saved_model.hpp"

namespace lockstep {
namespace {

void override_settings(Section& keys, TrainSettings& settings) {
  for (const auto& [key, size] : {std::pair{"batch", &settings.batch}, {"micro_batch", &settings.micro_batch}}) {
    if (const auto given = keys.find(key)) *size = static_cast<int>(given->whole(kPositive));
  }
  if (const auto precision = keys.find("precision")) settings.precision = read_precision(*precision);
  settings.stream_data = keys.flag("stream_data", settings.stream_data);
}

void apply_overrides(const std::vector<std::string>& overrides, TrainedModel& trained) {
  const Entry root = parse_overrides(overrides);
  root.section([&](Section& keys) {
    for (const char* key : {"model", "loss"}) {
      if (const auto given = keys.find(key)) given->refuse("the run was made in C++, so it has no such keys");
    }
    if (const auto data = keys.find("data"))
      data->section([&](Section& inner) { trained.data.options = read_options(inner, trained.data.options); });
    if (const auto train = keys.find("train")) {
      train->section([&](Section& inner) {
        override_settings(inner, trained.job.settings);
        if (inner.find("timeout")) trained.job.settings.timeout = read_timeout(root);
      });
    }
  });
}

// The run does not know its files, so a head's target is looked for under the head's name.
Source source_with_names_of(const Schema& schema) {
  Source source;
  for (const Schema& input : schema.inputs) source.inputs.push_back({input.name, {}});
  for (const Schema& head : schema.heads) source.targets.push_back({head.name, {.names = {head.name}}});
  return source;
}

}  // namespace

TrainedModel read_saved_run(const std::filesystem::path& folder, const std::vector<std::string>& overrides) {
  SavedModel saved = read_saved_model(folder / RunFolder::kSavedModelFile);
  TrainedModel trained{std::move(saved.job), saved.example_shape, {}, folder, ""};
  Job& job = trained.job;
  DataKeys& data = trained.data;
  data.train = DataKeys::Sources{source_with_names_of(job.schema)};
  if (!saved.tokens.empty()) {
    const bool has_words = saved.tokens == "words";
    data.train = DataKeys::Text{{}, has_words, static_cast<int>(saved.example_shape.at(0))};
    job.vocabulary = std::make_shared<Vocabulary>(
        has_words ? Vocabulary::of_words(read_text(folder / RunFolder::kVocabularyFile)) : Vocabulary());
  }
  data.options = job.schema.read_with;
  data.options.images.trained = saved.example_shape;
  const std::vector<Head> heads = job.all_heads();
  if (heads.size() == 1) data.options.ignored_class = heads[0].loss.ignore;
  for (const Head& head : job.heads) data.options.ignored_by_head[head.name] = head.loss.ignore;
  apply_overrides(overrides, trained);
  job.missing = data.options.missing;
  return trained;
}

}  // namespace lockstep
