#include "launch/job/sections/readers.hpp"

namespace lockstep {

Job read_recipe(const Entry& root, int run_format, DataKeys& data,
                const std::function<std::string(const DataKeys::Text&)>& read_words) {
  Job job;
  job.schema.format = run_format;
  root.section([&](Section& keys) {
    const Entry sets = keys.required("data");
    const Entry model = keys.required("model");
    const Entry settings = keys.required("train");
    job.loss = read_loss(keys.required("loss"), run_format);
    job.optimizer = read_optimizer(keys.required("optimizer"), job.optimizer_groups);
    job.schedule = read_schedule(keys.or_default("schedule", "constant"));
    keys.refuse_unknown_keys();
    data = read_data(sets);
    job.augmentation = data.augmentation;
    job.missing = data.options.missing;
    data.options.ignored_class = job.loss.ignore;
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

}  // namespace lockstep
