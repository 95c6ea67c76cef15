#pragma once

#include <map>
#include <variant>

#include "runtime/data/reading/data_reader.hpp"
#include "runtime/data/text/token_corpus.hpp"
#include "runtime/folds/folds.hpp"
#include "runtime/preparation/preparation.hpp"

namespace lockstep {

// What the `data` section of a job file says. No file has been opened.
struct DataKeys {
  struct Text {
    std::filesystem::path path;
    bool words = false;
    int steps = 0;
  };
  using Sources = std::vector<Source>;
  using Set = std::variant<Sources, Text, TokenCorpus>;  // without sources if it is absent or held out

  Set train, valid, test;
  ReadOptions options;
  Names classes;
  std::map<std::string, Names> classes_by_head;
  bool has_new_inputs = false, has_new_targets = false;  // in spite of the run that the job starts from
  Standardization scaling;
  std::optional<bool> standardize;
  Preparation preparation;
  Augmentation augmentation;
  Folds folds;

  // Of the training set. The empty name, if it has none.
  Names input_names() const;
  Names target_names() const;

  // Other files that are laid out as the first of the training set: with the roles that it has inside its input's.
  Source like_training(const Paths& files) const;
  // A file of its own for a role. If it holds more than that, the columns or arrays are those that training took.
  Role role_in(const std::filesystem::path& file, const Names& trained, bool names_images) const;

  // Has `source` read the column that decides the folds, if there is one.
  void add_fold_role(Source& source) const;

  // Whether each token's target is the next one.
  bool is_corpus() const { return !std::holds_alternative<Sources>(train); }
  // Other files, cut and read as the training corpus is.
  Set corpus_like_training(const Paths& files) const;
};

// A text is cut as the job's model and batch need it.
DataSet open_set(const DataKeys::Set& set, DataReader& reader, const Job& job);

}  // namespace lockstep
