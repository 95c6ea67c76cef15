#include "kernels/core/error.hpp"
#include "launch/job/readers.hpp"

namespace lockstep {
namespace {

ColumnPtr read_column(const Entry& entry, unsigned seed) {
  if (!entry.is_map()) return open_array(entry.file_path());
  Distribution distribution{};
  Shape shape;
  int bound = 0;
  entry.section([&](Section& keys) {
    distribution = static_cast<Distribution>(keys.required("random").one_of({"normal", "uniform", "integers"}));
    shape = read_shape(keys.required("shape"));
    if (distribution == Distribution::integers)
      bound = static_cast<int>(keys.required("below").whole({1, kLargestWholeNumber}));
  });
  return random_array(shape, distribution, bound, seed);
}

}  // namespace

OpenedData::Set OpenedData::read_set(const Entry& entry) {
  if (vocabulary_ || (entry.is_map() && Section(entry).find("text"))) return read_corpus(entry);
  std::vector<std::optional<Entry>> roles;
  entry.section([&](Section& keys) {
    roles.emplace_back(keys.required("input"));
    roles.emplace_back(keys.required("target"));
    roles.push_back(keys.find("weight"));
    roles.push_back(keys.find("length"));
  });
  const auto open = [&](const std::optional<Entry>& role) { return role ? read_column(*role, columns_++) : nullptr; };
  return DataSet{open(roles[0]), open(roles[1]), open(roles[2]), open(roles[3])};
}

// The training set fixes the vocabulary, and the others' defaults.
Corpus OpenedData::read_corpus(const Entry& entry) {
  if (columns_ > 0) entry.refuse("the training set is not a text, so this set cannot be one");
  std::filesystem::path path;
  bool words = false;
  entry.section([&](Section& keys) {
    path = keys.required("text").file_path();
    const Entry tokens = keys.or_default("tokens", vocabulary_ && vocabulary_->has_words() ? "words" : "bytes");
    words = tokens.one_of({"bytes", "words"}) == 1;
    if (vocabulary_ && words != vocabulary_->has_words()) tokens.refuse("it must be the same as the training set's");
    steps_ = static_cast<int>((vocabulary_ ? keys.or_default("steps", std::to_string(steps_)) : keys.required("steps"))
                                  .whole({1, kLargestWholeNumber}));
  });
  const std::string text = read_text(path);
  if (!vocabulary_) vocabulary_ = std::make_shared<Vocabulary>(words ? Vocabulary::of_words(text) : Vocabulary());
  return {path.string(), vocabulary_->encode(text, path.string()), steps_};
}

Shape read_shape(const Entry& entry) {
  Shape shape;
  for (const Entry& size : entry.list()) shape.push_back(size.whole(kPositive));
  return shape;
}

OpenedData::OpenedData(const Entry& entry) {
  entry.section([&](Section& keys) {
    train_ = read_set(keys.required("train"));
    Shape shape = vocabulary_ ? Shape{steps_} : std::get<DataSet>(train_).input->example_shape();
    if (const auto valid = keys.find("valid")) valid_ = read_set(*valid);
    if (const auto test = keys.find("test")) test_ = read_set(*test);

    // Kept with the run, so that `predict` can check its input when the training data is gone.
    if (shape.empty()) shape = {1};
    const Entry stated = keys.or_default("shape", to_text(shape));
    if (read_shape(stated) != shape) stated.refuse("the training input has examples of shape " + to_text(shape));
  });
}

void OpenedData::hand_to(Job& job) const {
  if (vocabulary_ && job.model.vocabulary < vocabulary_->size()) {
    refuse("the text has a vocabulary of {} tokens, so the model must start with an embedding of at least that `vocab`",
           vocabulary_->size());
  }
  const auto examples = [&](const Set& set) {
    const Corpus* corpus = std::get_if<Corpus>(&set);
    return corpus != nullptr ? corpus->windows(job.model.is_stateful ? job.settings.batch : 1) : std::get<DataSet>(set);
  };
  job.train = examples(train_);
  job.valid = examples(valid_);
  job.test = examples(test_);
  job.vocabulary = vocabulary_;
}

}  // namespace lockstep
