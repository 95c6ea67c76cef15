// Drafts for files of arrays.
#include <fmt/format.h>

#include <algorithm>
#include <climits>
#include <iterator>

#include "kernels/core/error.hpp"
#include "launch/job/starter/roles.hpp"
#include "runtime/formats/archives/file_formats.hpp"
#include "runtime/formats/words/names.hpp"

namespace lockstep {
namespace {

namespace fs = std::filesystem;

bool is_one_each(const Shape& shape) { return !shape.empty() && element_count(shape) == shape[0]; }

Names names_of(const Profiles& columns) {
  Names names;
  std::ranges::transform(columns, std::back_inserter(names), &Profile::name);
  return names;
}

// A "column" is an array with one value per example. The input is the largest other array, with its fellow fields, or
// else the columns.
class ArchiveDrafter {
 public:
  ArchiveDrafter(const Archive& archive, const fs::path& file) : archive_(archive), draft_{{{file}}} {}

  Draft run(const std::string& target) {
    choose_target(target);
    sort_the_rest();
    if (arrays_.empty()) {
      choose_among_columns();
    } else {
      choose_among_arrays();
    }
    return std::move(draft_);
  }

 private:
  Shape shape_of(const std::string& key) const { return archive_.at(key).shape(); }

  std::string own_name(const std::string& key) const {
    const ArchiveEntry& entry = archive_.at(key);
    return entry.is_column ? entry.field.name : leaf_of(key);
  }

  Profiles profiles(const Names& keys) const {
    const std::vector<Array> arrays = archive_.open_all(keys);
    Profiles all;
    for (size_t i = 0; i < keys.size(); ++i) all.push_back(profile_of(arrays[i], keys[i], own_name(keys[i])));
    return all;
  }

  std::string usual_target() const {
    const auto rank = [&](const std::string& key) { return rank_as_target(Wording(own_name(key))).value_or(INT_MAX); };
    const auto best = std::ranges::min_element(archive_.all_keys(), {}, rank);
    if (best == archive_.all_keys().end() || rank(*best) == INT_MAX)
      refuse("{} holds {}; say with --target which is the target", archive_.name(), listed(archive_.all_keys()));
    return *best;
  }

  void choose_target(const std::string& given) {
    const std::string name = given.empty() ? usual_target() : given;
    if (given.empty()) {
      draft_.guesses.push_back(fmt::format(
          "The target is {}, since that is a usual name for one. Choose another with --target.", shown(name)));
    }
    draft_.source.target.names = {name};
    targets_ = archive_.expand(name);
    archive_.check_readable(targets_[0]);
    const Shape shape = shape_of(targets_[0]);
    draft_.rows = shape.empty() ? 0 : shape[0];
    if (targets_.size() == 1 && is_one_each(shape)) draft_.target = profiles(targets_)[0];
  }

  void sort_the_rest() {
    Names columns;
    for (const ArchiveEntry& entry : archive_.entries()) {
      const bool is_text =
          entry.use == ArchiveEntry::Use::by_name && entry.field.encoding.is_text() && !entry.is_column;
      const bool is_free = entry.original.empty() && std::ranges::count(targets_, entry.key) == 0;
      if (!is_free || (entry.use != ArchiveEntry::Use::taken && !is_text) || leaf_of(entry.key) == "valid") continue;
      const Shape shape = entry.shape();
      if (shape.empty() || shape[0] != draft_.rows) {
        misfits_.push_back(entry.key);
      } else {
        (shape.size() == 1 ? columns : arrays_).push_back(entry.key);
      }
    }
    columns_ = profiles(columns);
    if (columns_.empty() && arrays_.empty())
      refuse("{} has no other array with the {} examples of {}", archive_.name(), draft_.rows, shown(targets_[0]));
  }

  void leave_out(const Names& keys, const char* reason) {
    if (keys.empty()) return;
    draft_.guesses.push_back(fmt::format("Left out, {}: {}.", reason, listed(keys)));
    draft_.source.ignore.insert(draft_.source.ignore.end(), keys.begin(), keys.end());
  }

  void choose_among_columns() {
    leave_out(misfits_, "for having another number of examples");
    take_weights(columns_, draft_, true);
    take_non_features(columns_, draft_, false);
    // Strings of variable length are read only where they are named.
    const auto is_taken = [&](const Profile& column) {
      return archive_.at(column.name).use == ArchiveEntry::Use::taken;
    };
    if (!std::ranges::all_of(columns_, is_taken)) draft_.source.input.names = names_of(columns_);
  }

  void choose_among_arrays() {
    const std::string largest = std::ranges::max(arrays_, {}, [&](const std::string& key) {
      return archive_.at(key).field.encoding.is_text() ? 0 : element_count(shape_of(key));
    });
    const ArchiveEntry& main = archive_.at(largest);
    const auto is_fellow = [&](const std::string& key) { return archive_.at(key).records == main.records; };
    Names& inputs = draft_.source.input.names;
    if (!main.records.empty()) inputs = {main.records};

    // With lengths, each array [N, T] is one feature of the steps.
    Names alike;
    std::ranges::copy_if(arrays_, std::back_inserter(alike), [&](const std::string& key) {
      return !archive_.is_field(key) && key != largest && shape_of(key).size() == 2 && shape_of(key) == main.shape();
    });
    if (main.shape().size() == 3 || main.is_field() || !alike.empty() || main.field.encoding.is_integer())
      take_lengths(main.shape()[1]);
    if (draft_.source.length) inputs.insert(inputs.end(), alike.begin(), alike.end());
    if (!inputs.empty())
      draft_.guesses.push_back(fmt::format("The input is {}, since nothing else is larger.", listed(inputs)));

    take_weights(columns_, draft_, std::ranges::any_of(names_of(columns_), is_fellow));
    Names unused = misfits_;
    Names ids;
    for (const Names& keys : {names_of(columns_), arrays_}) {
      std::ranges::copy_if(keys, std::back_inserter(unused), [&](const std::string& key) {
        return !is_fellow(key) && std::ranges::count(inputs, key) == 0;
      });
    }
    std::ranges::copy_if(arrays_, std::back_inserter(ids), [&](const std::string& key) {
      const bool is_id = is_named_as_id(Wording(own_name(key))) && archive_.at(key).field.encoding.is_integer();
      return key != largest && is_fellow(key) && (is_id || archive_.at(key).field.encoding.is_text());
    });
    leave_out(ids, "as ids or text");
    std::erase_if(columns_, [&](const Profile& column) { return !is_fellow(column.name); });
    take_non_features(columns_, draft_, true);
    if (!unused.empty()) draft_.guesses.push_back(fmt::format("Not in the input: {}.", listed(unused)));
  }

  void take_lengths(int64_t steps) {
    const auto found = std::ranges::find_if(columns_, [&](const Profile& column) {
      return column.wording.is("length lengths") && column.are_whole && column.least >= 0 &&
             column.greatest <= static_cast<double>(steps);
    });
    if (found == columns_.end()) return;
    draft_.source.length.names = {found->name};
    draft_.guesses.push_back(fmt::format("{} counts the valid steps of each sequence.", shown(found->name)));
    columns_.erase(found);
  }

  const Archive& archive_;
  Draft draft_;
  Names targets_, arrays_, misfits_;
  Profiles columns_;
};

}  // namespace

Draft draft_for_archive(const fs::path& file, const std::string& target, HostStore& store) {
  return ArchiveDrafter(*open_archive(file, store), file).run(target);
}

Draft draft_for_array(const fs::path& file, const std::string& target) {
  if (target.empty()) refuse("{} is a single array; name the file of its targets with --target", file.string());
  Draft draft{{.input = {.files = {file}}, .target = {.files = {target}}}};
  if (const FileKind kind = kind_of_file(target); kind == FileKind::array) {
    const Array targets = Array::of_file(target);
    if (is_one_each(targets.header.shape)) draft.target = profile_of(targets, target, "y");
  } else if (kind == FileKind::table) {
    TableReader table(target, {}, {});
    Profiles columns = profiles_of(table);
    std::erase_if(columns, [](const Profile& column) { return column.name.empty(); });
    if (columns.size() == 1) draft.target = columns[0];
  }
  if (draft.target) draft.rows = draft.target->rows;
  return draft;
}

}  // namespace lockstep
