#include <fmt/core.h>

#include <algorithm>

#include "launch/job/sections/readers.hpp"

namespace lockstep {
namespace {

// Each head has the name of its target, if the training set names them.
void match_heads_to_targets(Job& job, std::vector<Head> heads, const Names& targets, const Entry& loss) {
  const bool has_names = !targets[0].empty();
  if (heads[0].name.empty() && targets.size() > 1)
    loss.refuse(
        fmt::format("the training set has the targets {}; give each its own loss under that name", listed(targets)));
  if (heads[0].name.empty()) heads[0].name = targets[0];
  if (!has_names && heads.size() > 1) loss.refuse("each head needs its own target; list them in data.train.targets");
  for (const std::string& name : has_names ? names_of_parts(heads) : Names{}) {
    if (std::ranges::count(targets, name) == 0)
      loss.refuse(fmt::format("data.train.targets has nothing for the head {}; add it there", shown(name)));
  }
  for (const std::string& name : has_names ? targets : Names{}) {
    if (find_part(heads, name) == nullptr)
      loss.refuse(
          fmt::format("no head has the target {}; give it a loss, or take it out of data.train.targets", shown(name)));
  }
  if (heads[0].name.empty()) {
    job.loss = heads[0].loss;
  } else {
    job.heads = std::move(heads);
  }
}

}  // namespace

Job read_recipe(const Entry& root, int run_format, DataKeys& data,
                const std::function<std::string(const DataKeys::Text&)>& read_words) {
  Job job;
  job.schema.format = run_format;
  root.section([&](Section& keys) {
    const Entry sets = keys.required("data");
    const Entry model = keys.required("model");
    const Entry settings = keys.required("train");
    const Entry loss = keys.required("loss");
    const std::vector<Head> heads = read_heads(root, run_format);
    job.optimizer = read_optimizer(keys.required("optimizer"), job.optimizer_groups);
    job.schedule = read_schedule(keys.or_default("schedule", "constant"));
    keys.refuse_unknown_keys();
    data = read_data(sets);
    job.augmentation = data.augmentation;
    job.missing = data.options.missing;
    match_heads_to_targets(job, heads, data.target_names(), loss);
    data.options.ignored_class = heads[0].loss.ignore;
    for (const Head& head : job.heads) data.options.ignored_by_head[head.name] = head.loss.ignore;
    if (const auto* text = std::get_if<DataKeys::Text>(&data.train))
      job.vocabulary =
          std::make_shared<Vocabulary>(text->words ? Vocabulary::of_words(read_words(*text)) : Vocabulary());
    const int without_text = std::holds_alternative<TokenCorpus>(data.train) ? kVocabularyOfEmbedding : 0;
    job.model =
        read_model(model, job.vocabulary ? job.vocabulary->size() : without_text, data.input_names(), job.head_names());
    job.settings = read_settings(settings, job.model.is_stateful);
  });
  return job;
}

Section data_section(const Entry& root) { return Section(Section(root).required("data")); }

}  // namespace lockstep
