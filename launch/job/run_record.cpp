#include "launch/job/run_record.hpp"

#include <algorithm>

#include "kernels/core/error.hpp"
#include "launch/job/sections/readers.hpp"
#include "launch/job/yaml/job_yaml.hpp"
#include "runtime/formats/words/names.hpp"
#include "runtime/run_folder/run_folder.hpp"
#include "runtime/saved_model/saved_model.hpp"
#include "runtime/weights/weight_files.hpp"

namespace lockstep {

namespace fs = std::filesystem;

bool is_saved_run(const fs::path& folder) { return fs::exists(folder / RunFolder::kSavedModelFile); }

std::optional<RunRecord> RunRecord::of(const fs::path& folder) {
  if (!is_saved_run(folder)) return of_job_file(folder);
  const SavedModel saved = read_saved_model(folder / RunFolder::kSavedModelFile);
  const Job& job = saved.job;
  return RunRecord{folder, job.schema, saved.example_shape, job.loss.name, saved.tokens, job.keeps_best()};
}

std::optional<RunRecord> RunRecord::of_job_file(const fs::path& folder) {
  if (!fs::exists(folder / RunFolder::kJobFile)) return std::nullopt;
  const Entry root = parse_job(folder / RunFolder::kJobFile, {});
  Section data = data_section(root);
  const auto fitted = data.find("fitted");
  if (!fitted) return std::nullopt;
  RunRecord record{folder, read_fitted(*fitted), read_shape(data.required("shape")), "", ""};
  record.loss = read_loss(Section(root).required("loss"), record.schema.format).name;
  if (const Entry train = data.required("train"); train.is_map() && Section(train).find("text"))
    record.tokens = Section(train).required("tokens").text();
  record.keeps_best = record.schema.format > 1 && Section(Section(root).required("train")).find("early_stop");
  return record;
}

std::optional<RunRecord> RunRecord::around(const fs::path& weights) {
  const std::optional<fs::path> folder = run_around(weights);
  return folder ? of(*folder) : std::nullopt;
}

Schema RunRecord::bequeath(DataKeys& data, const Job& job) const {
  if (data.standardize == false && schema.scaling) {
    refuse("data.standardize is false, but the weights of {} take standardised inputs; remove that key",
           folder.string());
  }
  if (data.classes != schema.classes && std::ranges::is_permutation(data.classes, schema.classes)) {
    refuse("data.classes has another order than the outputs of {}, which are {}; remove that key", folder.string(),
           listed(schema.classes));
  }
  Schema next = schema;
  next.format = job.schema.format;
  next.is_inherited = true;
  if (!data.classes.empty()) next.classes = data.classes;
  if (data.scaling) next.scaling = data.scaling;
  if (job.loss.name != loss) next.target_scaling = {};
  next.has_pixel_targets = schema.has_pixel_targets && job.loss.name == loss;
  next.layout = ImageLayout::unknown;  // the new data may have another
  data.preparation.scales_byte_targets = schema.format == 1 && job.loss.name == loss;
  data.preparation.scales_targets = job.loss.name != loss;
  if (data.options.images.trained.empty()) data.options.images.trained = example_shape;
  return next;
}

RunRecord RunRecord::without_targets() const {
  RunRecord rest = *this;
  rest.schema.classes.clear();
  rest.loss.clear();
  return rest;
}

RunRecord RunRecord::without_inputs() const {
  RunRecord rest = *this;
  rest.example_shape.clear();
  rest.schema = {.format = schema.format,
                 .examples = schema.examples,
                 .classes = schema.classes,
                 .target_scaling = schema.target_scaling,
                 .split_seed = schema.split_seed,
                 .has_pixel_targets = schema.has_pixel_targets};
  return rest;
}

std::pair<fs::path, std::string> choose_weights(const fs::path& run, bool keeps_best, const std::string& choice) {
  const fs::path best = run / RunFolder::kBestWeightsFile;
  if (choice == "last" || (choice.empty() && !(keeps_best && fs::exists(best)))) return {last_weights_of(run), "last"};
  if (!fs::exists(best)) {
    refuse(
        "{} has no {}: that needs data.valid or train.early_stop, and a checkpoint after a validation; use --weights "
        "last",
        run.string(), RunFolder::kBestWeightsFile);
  }
  return {best, "best"};
}

void check_knows_text(const Job& job, const std::optional<RunRecord>& origin) {
  if (!job.vocabulary || job.settings.init_file.empty()) return;
  const std::string tokens = job.vocabulary->has_words() ? "words" : "bytes";
  if (origin && !origin->tokens.empty()) {
    if (origin->tokens == tokens) return;
    refuse("the weights of {} know a text of {}, not of {}; set data.train.tokens to {}", origin->folder.string(),
           origin->tokens, tokens, origin->tokens);
  }
  if (job.model.vocabulary > job.vocabulary->size()) {
    refuse(
        "{} holds weights for {} tokens, which are not the {} {} that a `text` is cut into; encode the text with the "
        "model's own tokenizer, and give it as `token_file`",
        job.settings.init_file.string(), job.model.vocabulary, job.vocabulary->size(), tokens);
  }
}

}  // namespace lockstep
