#include "launch/job/run_record.hpp"

#include <algorithm>

#include "kernels/core/error.hpp"
#include "launch/job/sections/read_rows.hpp"
#include "launch/job/sections/readers.hpp"
#include "launch/job/yaml/job_yaml.hpp"
#include "runtime/formats/words/names.hpp"
#include "runtime/run_folder/run_folder.hpp"
#include "runtime/saved_model/saved_model.hpp"
#include "runtime/weights/weight_files.hpp"

namespace lockstep {

namespace fs = std::filesystem;

namespace {

std::map<std::string, std::string> losses_of(const std::vector<Head>& heads) {
  std::map<std::string, std::string> losses;
  for (const Head& head : heads) losses[head.name] = head.loss.name;
  return losses;
}

}  // namespace

bool is_saved_run(const fs::path& folder) { return fs::exists(folder / RunFolder::kSavedModelFile); }

std::optional<RunRecord> RunRecord::of(const fs::path& folder) {
  if (!is_saved_run(folder)) return of_job_file(folder);
  const SavedModel saved = read_saved_model(folder / RunFolder::kSavedModelFile);
  const Job& job = saved.job;
  return RunRecord{folder, job.schema, saved.example_shape, losses_of(job.all_heads()), saved.tokens, job.keeps_best()};
}

std::optional<RunRecord> RunRecord::of_job_file(const fs::path& folder) {
  if (!fs::exists(folder / RunFolder::kJobFile)) return std::nullopt;
  const Entry root = parse_job(folder / RunFolder::kJobFile, {});
  Section data = data_section(root);
  const auto fitted = data.find("fitted");
  if (!fitted) return std::nullopt;
  RunRecord record{folder, read_fitted(*fitted), {}, {}, ""};
  if (record.schema.inputs.empty()) record.example_shape = read_shape(data.required("shape"));
  read_rows(data, record.schema.read_with);
  record.losses = losses_of(read_heads(root, record.schema.format));
  if (const Entry train = data.required("train"); train.is_map() && Section(train).find("text"))
    record.tokens = Section(train).required("tokens").text();
  record.keeps_best = record.schema.format > 1 && Section(Section(root).required("train")).find("early_stop");
  return record;
}

std::optional<RunRecord> RunRecord::around(const fs::path& weights) {
  const std::optional<fs::path> folder = run_around(weights);
  return folder ? of(*folder) : std::nullopt;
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
