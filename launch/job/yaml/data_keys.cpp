#include "launch/job/yaml/data_keys.hpp"

#include <algorithm>

#include "kernels/core/error.hpp"
#include "runtime/formats/archives/file_formats.hpp"
#include "runtime/formats/tables/table_reader.hpp"
#include "runtime/formats/words/names.hpp"

namespace lockstep {

Names DataKeys::input_names() const {
  return is_corpus() ? Names{""} : names_of_parts(std::get<Sources>(train).at(0).inputs);
}

Names DataKeys::target_names() const {
  return is_corpus() ? Names{""} : names_of_parts(std::get<Sources>(train).at(0).targets);
}

Source DataKeys::like_training(const Paths& files) const {
  Source source{files};
  const Sources* sources = std::get_if<Sources>(&train);
  if (sources == nullptr) return source;
  const Source& first = sources->at(0);
  const auto files_of = [&](const Role& role) { return role.files.empty() ? first.files : role.files; };
  const Paths inside = files_of(first.inputs.empty() ? first.input : first.inputs[0].role);
  for (const NamedRole& input : first.inputs) source.inputs.push_back({input.name, {}});
  for (const size_t role : {kTarget, kWeight, kLength}) {
    if (files_of(first.*kRoles[role]) == inside) (source.*kRoles[role]).names = (first.*kRoles[role]).names;
    for (const auto& [name, given] : first.*kNamedRoles[role]) {
      if (files_of(given) == inside) (source.*kNamedRoles[role]).push_back({name, {given.names}});
    }
  }
  return source;
}

Role DataKeys::role_in(const std::filesystem::path& file, const Names& trained, bool names_images) const {
  Names held;
  bool has_text = false;
  if (const FileKind kind = kind_of_file(file); kind == FileKind::table) {
    const TableLayout layout = TableReader(file, options.dialect, {}).layout();
    for (size_t i = 0; i < layout.names.size(); ++i) {
      if (layout.names[i].empty()) continue;  // a row index
      held.push_back(layout.names[i]);
      has_text = has_text || !layout.holds_numbers[i];
    }
  } else if (kind != FileKind::array) {
    HostStore store;
    held = open_archive(file, store)->all_keys();
  }
  const auto is_held = [&](const std::string& name) {
    return find_name(held, name, file.string()) || name.find_first_not_of("0123456789") == std::string::npos;
  };
  if (!trained.empty() && held.size() > trained.size() && std::ranges::all_of(trained, is_held))
    return {trained, {file}};
  if (has_text && held.size() > (names_images ? 2 : 1))
    refuse("{} has the columns {}, and the job does not say which to take; leave only that one", file.string(),
           listed(held));
  return {{}, {file}};
}

void DataKeys::add_fold_role(Source& source) const {
  if (folds.by.empty()) return;
  const bool has_own_file = !source.input_roles()[0]->files.empty();
  source.fold = {{folds.by}, has_own_file ? source.files : Paths{}};
}

DataKeys::Set DataKeys::corpus_like_training(const Paths& files) const {
  if (const auto* tokens = std::get_if<TokenCorpus>(&train))
    return TokenCorpus{files, tokens->steps, tokens->raw_bytes};
  if (files.size() != 1) refuse("a text is one file, but {} were given; join them", files.size());
  Text text = std::get<Text>(train);
  text.path = files[0];
  return text;
}

DataSet open_set(const DataKeys::Set& set, DataReader& reader, const Job& job) {
  if (const auto* sources = std::get_if<DataKeys::Sources>(&set))
    return sources->empty() ? DataSet{} : reader.read(*sources);
  const int lanes = job.model.is_stateful ? job.settings.batch : 1;
  if (const auto* tokens = std::get_if<TokenCorpus>(&set))
    return tokens->windows(job.model.vocabulary, lanes, job.settings.shuffle.value_or(lanes == 1));
  const auto& text = std::get<DataKeys::Text>(set);
  if (job.model.vocabulary < job.vocabulary->size()) {
    refuse("the text has a vocabulary of {} tokens, so the model must start with an embedding of at least that `vocab`",
           job.vocabulary->size());
  }
  const std::string name = text.path.string();
  return Corpus(name, job.vocabulary->encode(read_text(text.path), name), text.steps).windows(lanes);
}

}  // namespace lockstep
