// Finds the columns to predict.
#include <fmt/format.h>

#include <algorithm>
#include <array>
#include <span>

#include "launch/job/starter/roles.hpp"
#include "runtime/formats/words/names.hpp"

namespace lockstep {
namespace {

using Kind = Profile::Kind;

// From the likeliest down. From kFirstTopic on they name what tables are often about, but may be features as well.
constexpr std::array kTargetNames{
    "label labels", "target targets", "survived", "class classes classlabel classid labelid",
    "issignal",     "signal",         "y",        "outcome diagnosis churn",
    "species",      "price saleprice"};
constexpr int kFirstTopic = 7;
constexpr int64_t kFewClasses = 100;

bool is_flag(const Profile& column) {
  return column.kind() == Kind::numbers && column.are_whole && column.least >= 0 && column.greatest == 1;
}

bool looks_like_classes(const Profile& column) {
  return column.values() > 1 && column.has_few_values(kFewClasses) && (column.are_whole || column.kind() == Kind::text);
}

bool can_be_learnt(const Profile& column) {
  return column.kind() == Kind::numbers ? column.least < column.greatest : looks_like_classes(column);
}

bool is_plausible(const Profile& column, const Profiles& columns) {
  return can_be_learnt(column) && 2 * column.filled() >= column.rows && !identifies_rows(column) &&
         !is_named_as_time(column.wording) && !weighs_examples(column, columns);
}

// As in x, y, z, or in x, y, cluster.
bool is_coordinate(const Profile& column, const Profiles& columns) {
  const auto has = [&](const char* name) {
    return std::ranges::any_of(columns, [&](const Profile& other) { return other.wording.is(name); });
  };
  const Profile& last = columns.back();
  return column.wording.is("y") && has("x") && !looks_like_classes(column) &&
         (has("z") || (looks_like_classes(last) && is_plausible(last, columns)));
}

// The likeliest of those whose rank is below `bound`.
std::optional<size_t> named_target(const Profiles& columns, int bound) {
  std::optional<size_t> best;
  for (size_t i = 0; i < columns.size(); ++i) {
    const int rank = rank_as_target(columns[i].wording).value_or(bound);
    if (rank >= bound || is_coordinate(columns[i], columns) || columns[i].kind() == Kind::empty) continue;
    if (rank >= kFirstTopic && !is_plausible(columns[i], columns)) continue;
    best = i;
    bound = rank;
  }
  return best;
}

// Such as label_cat and label_dog, or y1 and y2 at the end.
Names family_of_targets(const Profiles& columns) {
  const auto named = [](std::span<const Profile> among, const char* stems) {
    Names names;
    for (const Profile& column : among) {
      const bool is_numbered = column.wording.words.size() == 2 && is_number(column.wording.words[1]);
      if (column.wording.starts_with(stems) && column.kind() == Kind::numbers && (is_numbered || is_flag(column)))
        names.push_back(column.name);
    }
    return names;
  };
  for (const char* stems : {"label labels", "target targets", "class"}) {
    if (Names names = named(columns, stems); names.size() > 1) return names;
  }
  const Names names = named(columns, "y");
  const bool are_last = names.size() > 1 && columns[columns.size() - names.size()].name == names[0];
  return are_last ? names : Names{};
}

// The last columns, if they are flags with as many ones as there are rows.
Names one_hot_at_end(const Profiles& columns) {
  Names names;
  double ones = 0;
  for (size_t i = columns.size() - 1; i > 0 && is_flag(columns[i]); --i) {
    names.insert(names.begin(), columns[i].name);
    ones += columns[i].sum;
    // Two flags that add up so are too often chance.
    if (ones == static_cast<double>(columns[i].rows) && names.size() > 2) return names;
  }
  return {};
}

std::pair<size_t, const char*> placed_target(const Profiles& columns) {
  const Profile& last = columns.back();
  if (last.wording.words.empty() && !looks_like_classes(last) && looks_like_classes(columns[0]))
    return {0, "the first column holds classes, and the last does not"};
  for (const bool is_strict : {true, false}) {
    for (size_t i = columns.size(); i-- > 0;) {
      if (is_strict ? is_plausible(columns[i], columns) : can_be_learnt(columns[i]))
        return {i, i + 1 == columns.size() ? "it is the last column" : "it is the last column that could be one"};
    }
  }
  return {columns.size() - 1, "it is the last column"};
}

}  // namespace

std::optional<int> rank_as_target(const Wording& wording) {
  const auto* found = std::ranges::find_if(kTargetNames, [&](const char* names) { return wording.is(names); });
  return found == kTargetNames.end() ? std::nullopt : std::optional<int>(found - kTargetNames.begin());
}

void take_as_target(Profiles& columns, size_t index, Draft& draft) {
  draft.source.target.names = {columns[index].name};
  draft.target = std::move(columns[index]);
  columns.erase(columns.begin() + static_cast<ptrdiff_t>(index));
}

void take_target(Profiles& columns, Draft& draft) {
  const auto take_one = [&](size_t index, const char* reason) {
    draft.guesses.push_back(
        fmt::format("The target is {}, since {}. Choose another with --target.", shown(columns[index].name), reason));
    take_as_target(columns, index, draft);
  };
  const auto take_all = [&](const Names& names) {
    draft.guesses.push_back(fmt::format("The target is {} together. Choose another with --target.", listed(names)));
    draft.source.target.names = names;
    std::erase_if(columns, [&](const Profile& column) { return std::ranges::count(names, column.name) > 0; });
  };
  if (const auto named = named_target(columns, kFirstTopic)) return take_one(*named, "that is a usual name for one");
  if (const Names family = family_of_targets(columns); !family.empty()) return take_all(family);
  if (const auto named = named_target(columns, kTargetNames.size()))
    return take_one(*named, "that is a usual name for one");
  if (const Names flags = one_hot_at_end(columns); !flags.empty()) return take_all(flags);
  const auto [index, reason] = placed_target(columns);
  take_one(index, reason);
}

}  // namespace lockstep
