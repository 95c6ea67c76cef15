// Finds each role's columns in a table.
#include <algorithm>
#include <cmath>
#include <iterator>

#include "kernels/core/error.hpp"
#include "runtime/data/labels/categories.hpp"
#include "runtime/data/reading/pieces.hpp"
#include "runtime/formats/archives/archive.hpp"
#include "runtime/formats/words/names.hpp"

namespace lockstep {
namespace {

namespace fs = std::filesystem;

// Where this table or the training's has no header, columns can only be told by their places.
size_t place_as_in_training(const TableReader& table, const Schema& schema, const std::string& name) {
  for (const Names* layout : {&schema.columns, &schema.features}) {
    if (layout->size() == table.width() && has(*layout, name))
      return std::ranges::find(*layout, name) - layout->begin();
  }
  refuse(
      "{} has {} columns, which cannot be matched by name, since {} no header; give it the {} columns of training, or "
      "just the {} features",
      table.name(), table.width(), schema.has_header ? "it has" : "the training table had", schema.columns.size(),
      schema.features.size());
}

Names names_in_roles(const Source& source) {
  Names names;
  for (const auto role : kRoles) std::ranges::copy((source.*role).names, std::back_inserter(names));
  return names;
}

void check_ignores_no_feature(const Source& source, const Schema& schema) {
  for (const std::string& name : source.ignore) {
    if (has(schema.features, name))
      refuse("`ignore` lists {}, but the weights of train.init take it as a feature; take it off that list",
             shown(name));
  }
}

RoleColumns choose_columns(const TableReader& table, const fs::path& file, const Source& source, const Schema& schema,
                           Names& notes) {
  const TableLayout& layout = table.layout();
  Names known = names_in_roles(source);
  for (const Names* more : {&source.ignore, &schema.columns, &schema.features})
    std::ranges::copy(*more, std::back_inserter(known));
  const auto find_named = [&](const std::string& name) {
    const size_t column = table.find(name);
    check_is_no_twin(name, layout.names[column], known, table.name());
    return column;
  };
  const auto find = [&](const std::string& name) {
    const bool is_placed = !layout.has_header && schema.has_header && has(schema.columns, name);
    return is_placed ? place_as_in_training(table, schema, name) : find_named(name);
  };
  RoleColumns columns;
  std::vector<bool> is_taken(table.width());
  for (size_t role = 0; role < kRoles.size(); ++role) {
    if (!takes(source, role, file)) continue;
    const Names& names = (source.*kRoles[role]).names;
    for (const std::string& name : role == kInput ? in_training_order(names, schema.features) : names)
      is_taken[columns[role].emplace_back(find(name))] = true;
  }
  for (size_t role = 0; role < kRoles.size(); ++role) {
    if (!takes(source, role, file) || !columns[role].empty()) continue;
    if (role == kInput && !schema.features.empty()) {
      const bool by_name = schema.columns.empty() || (layout.has_header && schema.has_header);
      if (schema.is_inherited) check_ignores_no_feature(source, schema);
      for (const std::string& name : schema.features) {
        if (by_name && schema.has_header && schema.format > 1) table.check_has(name);
        columns[role].push_back(by_name ? find_named(schema.columns.empty() ? leaf_of(name) : name)
                                        : place_as_in_training(table, schema, name));
      }
      continue;
    }
    for (const std::string& name : role == kInput ? source.ignore : Names{}) is_taken[find(name)] = true;
    for (size_t i = 0; i < table.width(); ++i) {
      if (is_taken[i]) continue;
      if (layout.names[i].empty()) {
        notes.push_back(fmt::format("{}: column {} has no name, like a row index, and is left out", table.name(), i));
      } else {
        columns[role].push_back(table.find(layout.names[i]));  // which refuses a name that comes twice
      }
    }
    if (columns[role].empty()) refuse("{} has no columns left for the {}", table.name(), kRoleNames[role]);
  }
  return columns;
}

// Returns the notes.
Names fix_features(Schema& schema, const TableLayout& layout, const std::vector<size_t>& inputs) {
  schema.columns = layout.names;
  schema.has_header = layout.has_header;
  // Weights that are trained already would not know what the flags of new categories mean.
  const bool finds_categories = schema.categories.empty() && schema.examples == 0 && !schema.is_inherited;
  Names found;
  for (const size_t column : inputs) {
    const std::string& name = schema.features.emplace_back(layout.names[column]);
    if (layout.holds_dates[column] && schema.format > 1 && schema.examples == 0) schema.dates.push_back(name);
    if (finds_categories && layout.holds_words[column]) schema.categories.push_back({found.emplace_back(name)});
  }
  if (found.empty()) return {};
  return {
      fmt::format("each value of the text in {} becomes a feature; confirm that in data.categories, or add to `ignore`",
                  listed(found))};
}

}  // namespace

TableReader open_table(const fs::path& file, const Source& source, const Dialect& dialect, const Schema& schema) {
  Dialect known = dialect;
  known.has_format_1_rules = schema.format == 1;
  if (schema.has_header) known.features = schema.features;
  // A row without any cell is no example of a table that holds whole examples.
  const bool is_whole = takes(source, kInput, file) && (takes(source, kTarget, file) || source.label);
  known.counts_empty_rows = !is_whole && schema.format > 1;
  Names expected = names_in_roles(source);
  std::ranges::copy(known.features, std::back_inserter(expected));
  // A number may stand for a column's place, and would match a value in a row of data.
  std::erase_if(expected, [](const std::string& name) { return name.empty() || !std::isnan(parse_number(name)); });
  return {file, known, expected};
}

Piece open_table_piece(const fs::path& file, const Source& source, const ReadOptions& options, Schema& schema,
                       HostStore& store) {
  TableReader table = open_table(file, source, options.dialect, schema);
  const TableLayout& layout = table.layout();
  Names notes;
  if (layout.title_rows > 0)
    notes.push_back(fmt::format("{}: skipped a title of {} row(s)", table.name(), layout.title_rows));
  if (layout.has_guessed_header)
    notes.push_back(
        fmt::format("{}: took {} as the header; say so, or not, in data.header", table.name(), listed(layout.names)));
  const RoleColumns columns = choose_columns(table, file, source, schema, notes);
  if (!columns[kInput].empty() && schema.features.empty())
    std::ranges::copy(fix_features(schema, layout, columns[kInput]), std::back_inserter(notes));
  for (size_t role = 0; role < kRoles.size(); ++role) {
    if (options.missing.action == Missing::Action::drop && source.*kRoles[role] && columns[role].empty())
      refuse("rows of {} cannot be dropped, since their {} is in another file; join the files", table.name(),
             kRoleNames[role]);
  }
  CellRules rules{options.missing, schema.classes};
  if (columns[kInput].size() == schema.features.size()) {
    rules.categories = places_of_categories(schema);
    for (size_t place = 0; place < schema.features.size(); ++place) {
      if (has(schema.dates, schema.features[place]) && std::ranges::count(rules.categories, place) == 0)
        rules.dates.push_back(place);
    }
  }
  Piece piece = load_table(table, columns, rules, store);
  piece.notes.insert(piece.notes.begin(), notes.begin(), notes.end());
  return piece;
}

}  // namespace lockstep
