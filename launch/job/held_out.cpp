#include "launch/job/held_out.hpp"

#include <sys/stat.h>

#include <algorithm>
#include <map>

#include "kernels/core/error.hpp"
#include "runtime/data/schema/validation.hpp"
#include "runtime/formats/words/names.hpp"
#include "runtime/run_folder/checkpoint_folder.hpp"

namespace lockstep {
namespace {

namespace fs = std::filesystem;

// The same through links and other spellings of a path.
using FileId = std::pair<dev_t, ino_t>;

std::optional<FileId> id_of(const fs::path& file) {
  struct stat status {};
  return stat(file.c_str(), &status) == 0 ? std::optional(FileId{status.st_dev, status.st_ino}) : std::nullopt;
}

// The files of a role, and the arrays or columns that the input takes from its own.
struct FileList {
  Paths* patterns;
  Names keys;
  bool is_input;
};

std::vector<FileList> file_lists(DataKeys::Sources& sources) {
  std::vector<FileList> lists;
  for (Source& source : sources) {
    const std::vector<Role*> inputs = source.input_roles();
    const Names& keys = inputs[0]->names;
    lists.push_back({&source.files, keys, inputs[0]->files.empty() && !inputs[0]->column});
    for (Role* role : source.roles()) lists.push_back({&role->files, keys, std::ranges::count(inputs, role) > 0});
  }
  return lists;
}

std::vector<FileList> file_lists(DataKeys::Set& set) {
  if (auto* tokens = std::get_if<TokenCorpus>(&set)) return {{&tokens->files, {}, true}};
  auto* sources = std::get_if<DataKeys::Sources>(&set);
  return sources != nullptr ? file_lists(*sources) : std::vector<FileList>{};
}

Paths files_of(const Paths& patterns) {
  Paths files;
  for (const fs::path& pattern : patterns) std::ranges::copy(matches_of(pattern), std::back_inserter(files));
  return files;
}

// One archive may hold several sets, under different keys.
class ScoredFiles {
 public:
  void add(DataKeys::Set& set) {
    for (const FileList& list : file_lists(set)) {
      for (const fs::path& file : files_of(*list.patterns)) {
        if (const auto id = id_of(file)) keys_.emplace(*id, list.keys);
      }
    }
  }

  bool empty() const { return keys_.empty(); }

  bool has(const fs::path& file, const Names& keys) const {
    const auto id = id_of(file);
    if (!id) return false;
    const auto [first, end] = keys_.equal_range(*id);
    return std::any_of(first, end, [&](const auto& entry) {
      return keys.empty() || entry.second.empty() || std::ranges::is_permutation(keys, entry.second);
    });
  }

 private:
  std::multimap<FileId, Names> keys_;
};

// A run of format 1 has its checksums only in its checkpoints, where they are of the standardised values.
bool matches_checkpoint(const fs::path& folder, const Job& job, const DataSet& set, const std::string& name) {
  const std::optional<Checkpoint> checkpoint = CheckpointFolder(folder / "checkpoints").newest();
  if (!checkpoint) return true;
  const auto fact = checkpoint->job.find(fmt::format("data.{}.input", name));
  const ValueRule rule{.whole = job.model.takes_tokens(), .per_step = true};
  const Checksum found = check_values(*standardized(job.schema, set).input, rule, set.length.get(), 0, 1);
  return fact != checkpoint->job.end() && fact->second.ends_with(found.text());
}

}  // namespace

Names leave_out_scored_files(DataKeys& data) {
  ScoredFiles scored;
  scored.add(data.valid);
  scored.add(data.test);
  if (scored.empty()) return {};
  DataKeys::Set kept = data.train;
  Names shared;
  bool has_input = false;
  bool has_glob = false;
  for (const FileList& list : file_lists(kept)) {
    Paths files = files_of(*list.patterns);
    has_glob = has_glob || (list.is_input && files != *list.patterns);
    const auto is_scored = [&](const fs::path& file) { return scored.has(file, list.keys); };
    // A single file of labels may serve all sets.
    if (!list.is_input && files.size() == 1) continue;
    for (const fs::path& file : files) {
      if (list.is_input && is_scored(file)) shared.push_back(file.filename().string());
    }
    std::erase_if(files, is_scored);
    has_input = has_input || (list.is_input && !files.empty());
    *list.patterns = std::move(files);
  }
  if (shared.empty() || (!has_input && !has_glob)) return {};  // naming the same file twice is no accident
  if (!has_input)
    refuse("all training files ({}) are also in data.valid or data.test; narrow their globs", listed(shared));
  if (auto* sources = std::get_if<DataKeys::Sources>(&kept))
    std::erase_if(*sources, [](Source source) {
      const Role& input = *source.input_roles()[0];
      return source.files.empty() && input.files.empty() && !input.column;
    });
  data.train = std::move(kept);
  return {fmt::format("not training on {}, which data.valid or data.test also names", listed(shared))};
}

void hold_out_sets(Job& job, const DataKeys& data) {
  const Preparation& shares = data.preparation;
  if (data.folds) return data.folds.hold_out(job, shares.valid_share);
  if (shares.valid_share > 0 || shares.test_share > 0) hold_out(job, shares);
}

std::string fingerprint_of(const DataSet& set) {
  Checksum all;
  for (const ColumnPtr& column : set.columns()) all.append(sample_checksum(*column));
  return set ? all.text() : "";
}

void check_same_rows(const fs::path& folder, const Job& job, const DataSet& set, const std::string& name) {
  const Schema& schema = job.schema;
  if (schema.format == 1 ? matches_checkpoint(folder, job, set, name)
                         : fingerprint_of(set) == (name == "test" ? schema.test_checksum : schema.valid_checksum))
    return;
  refuse(
      "the rows that {} now gives to the {} set are not those that training held out, so the model may have seen them; "
      "restore the order and content of the data and the job's shares, or give --input",
      set.name(), name);
}

}  // namespace lockstep
