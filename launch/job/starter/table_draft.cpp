#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>

#include "kernels/core/error.hpp"
#include "launch/job/starter/roles.hpp"
#include "runtime/formats/words/names.hpp"

namespace lockstep {
namespace {

// The reader judges a column by its first rows.
void leave_out_late_numbers(Profiles& columns, const TableReader& table, Draft& draft) {
  std::erase_if(columns, [&](const Profile& column) {
    if (column.kind() == Profile::Kind::text || !table.layout().holds_words[table.find(column.name)]) return false;
    draft.guesses.push_back(fmt::format(
        "{} is left out, since it starts with words and goes on with numbers. If the words mark gaps, write NA.",
        shown(column.name)));
    draft.source.ignore.push_back(column.name);
    return true;
  });
}

}  // namespace

Draft draft_for_table(const std::filesystem::path& file, const std::string& target) {
  const bool is_by_name = !target.empty() && !is_number(target);
  TableReader table(file, {.guesses_header = true}, is_by_name ? Names{target} : Names{});
  const TableLayout& layout = table.layout();
  const size_t given = target.empty() ? 0 : table.find(target);
  Profiles columns = profiles_of(table);
  Draft draft{{{file}}, table.progress().rows};
  if (draft.rows == 0) refuse("{} has no rows of data", table.name());
  if (layout.has_guessed_header) {
    draft.header = true;
    draft.guesses.push_back(
        fmt::format("The first row holds names, though they are numbers: {}.", listed(layout.names)));
  }
  if (!layout.has_header) draft.guesses.emplace_back("There is no header, so the columns go by number, from 0.");

  if (!target.empty()) {
    take_as_target(columns, given, draft);
    if (layout.names[given].empty()) draft.source.target.names = {std::to_string(given)};
  }
  if (std::erase_if(columns, [](const Profile& column) { return column.name.empty(); }) > 0)
    draft.guesses.emplace_back("A column without a name is left out, as an index of the rows.");
  if (target.empty() && !columns.empty()) take_target(columns, draft);
  draft.hides_its_labels = draft.target && layout.holds_numbers[table.find(draft.source.target.names[0])];
  if (draft.target) warn_of_odd_cells(*draft.target);
  leave_out_late_numbers(columns, table, draft);
  take_weights(columns, draft, true);
  take_non_features(columns, draft, false);
  if (columns.empty()) refuse("{} has no column left to learn from. {}", table.name(), fmt::join(draft.guesses, " "));
  return draft;
}

}  // namespace lockstep
