// One reader for each top-level key of a job file.
#pragma once

#include "launch/job/yaml/data_keys.hpp"
#include "launch/job/yaml/section.hpp"
#include "runtime/job/job.hpp"

namespace lockstep {

// All of them, without opening the data. `read_words` is called for a text of words.
Job read_recipe(const Entry& root, int run_format, DataKeys& data,
                const std::function<std::string(const DataKeys::Text&)>& read_words);

Section data_section(const Entry& root);
DataKeys read_data(const Entry& entry);
// The keys of `data` that say how files are read. Those that are absent stay as in `options`.
ReadOptions read_options(Section& keys, ReadOptions options);
// The training set, if this is another, fixes the defaults.
TokenCorpus read_token_corpus(const Entry& entry, const TokenCorpus* train);
Standardization read_scaling(Section& keys, const std::string& prefix = "");
Schema read_fitted(const Entry& entry);
YAML::Node fitted_node(const Schema& schema);

// `vocabulary` is the default for an embedding's `vocab` and a last dense layer's `units`, unless it is 0.
// With kVocabularyOfEmbedding, `vocab` is required and is the default for those `units`.
constexpr int kVocabularyOfEmbedding = -1;
// The names of the `inputs` and `heads` are those that blocks must fit.
Layer read_model(const Entry& entry, int vocabulary, const Names& inputs, const Names& heads);
// The job's `loss`, as one head with the empty name if it names none.
std::vector<Head> read_heads(const Entry& root, int run_format);
Optimizer read_optimizer(const Entry& entry, std::vector<OptimizerGroup>& groups);
Schedule read_schedule(const Entry& entry);
TrainSettings read_settings(const Entry& entry, bool is_stateful);
Precision read_precision(const Entry& entry);
// train.timeout alone, which must hold before anything large is read.
float read_timeout(const Entry& root);

constexpr Range kSeeds{0, std::numeric_limits<unsigned>::max()};
Paths read_paths(const Entry& entry);
Shape read_shape(const Entry& entry);

}  // namespace lockstep
