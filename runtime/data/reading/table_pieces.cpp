// Finds each role's columns in a table.
#include <algorithm>
#include <array>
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
using Columns = Definitions::Columns;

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

// Its own columns and the defined ones, by name.
class ColumnFinder {
 public:
  ColumnFinder(const TableReader& table, const std::vector<FileUse>& uses, const ReadOptions& options)
      : table_(table), layout_(table.layout()), schema_(*uses[0].schema) {
    for (const auto& [source, schema] : uses) {
      for (const Names& more : {names_in_roles(source), source.ignore, schema->columns, schema->features})
        std::ranges::copy(more, std::back_inserter(known_));
      inputs_ += schema->features.empty() ? 0 : 1;
    }
    definitions_ = Definitions(options, table.width(), [&](const auto& variable) { return find_operand(variable); });
  }

  const Definitions& definitions() const { return definitions_; }
  size_t end() const { return definitions_.end(); }
  const std::string& name(size_t column) const {
    return definitions_.is_defined(column) ? definitions_.name(column) : layout_.names[column];
  }

  size_t find(const std::string& name) const {
    if (const auto defined = definitions_.find(name)) return definitions_.checked(*defined);
    const bool is_placed = !layout_.has_header && schema_.has_header && has(schema_.columns, name);
    return is_placed ? place_as_in_training(name, schema_) : find_named(name);
  }

  // In a table of another layout, the same place would give a row another fold.
  size_t find_fold(const std::string& name) const {
    const Names& known = schema_.columns;
    if (definitions_.find(name)) return find(name);
    if (has(known, name))
      return layout_.has_header && schema_.has_header ? find(name) : place_as_in_training(name, schema_);
    for (size_t place = 0; place < known.size(); ++place) {
      if (name == std::to_string(place)) return find_fold(known[place]);
    }
    return find(name);
  }

  size_t find_feature(const std::string& name, const Schema& schema) const {
    if (const auto defined = definitions_.find(name)) return definitions_.checked(*defined);
    const bool by_name = schema.columns.empty() || (layout_.has_header && schema.has_header);
    if (by_name && schema.has_header && schema.format > 1) table_.check_has(name);
    return by_name ? find_named(schema.columns.empty() ? leaf_of(name) : name) : place_as_in_training(name, schema);
  }

 private:
  size_t find_named(const std::string& name) const {
    const size_t column = table_.find(name);
    check_is_no_twin(name, layout_.names[column], known_, table_.name());
    return column;
  }

  size_t find_operand(const ColumnExpression::Variable& variable) const {
    const bool is_placed = !(layout_.has_header && schema_.has_header) && has(schema_.columns, variable.name);
    const size_t column = is_placed ? place_as_in_training(variable.name, schema_) : find_named(variable.name);
    if (layout_.holds_words[column] && !variable.text)
      refuse("{} of {} holds text, which can only be compared, as in NAME == \"TEXT\"", table_.column_name(column),
             table_.name());
    return column;
  }

  // Where this table or the training's has no header, columns can only be told by their places.
  size_t place_as_in_training(const std::string& name, const Schema& schema) const {
    for (const Names* layout : {&schema.columns, &schema.features}) {
      if (layout->size() == table_.width() && has(*layout, name) && (layout == &schema.columns || inputs_ == 1))
        return std::ranges::find(*layout, name) - layout->begin();
    }
    refuse(
        "{} has {} columns, which cannot be matched by name, since {} no header; give it the {} columns of training{}",
        table_.name(), table_.width(), schema.has_header ? "it has" : "the training table had", schema.columns.size(),
        inputs_ == 1 && has(schema.features, name) ? fmt::format(", or just the {} features", schema.features.size())
                                                   : "");
  }

  const TableReader& table_;
  const TableLayout& layout_;
  const Schema& schema_;  // of the first part
  Names known_;
  int inputs_ = 0;  // whose features are fixed
  Definitions definitions_;
};

struct Choice {
  RowRules rules;
  std::vector<TablePart> parts;
  Names notes;
  bool may_sort = true;  // as in Piece
};

// Gives the parts their columns.
class TableChooser {
 public:
  TableChooser(const TableReader& table, const fs::path& file, const std::vector<FileUse>& uses,
               const ReadOptions& options)
      : table_(table),
        file_(file),
        uses_(uses),
        options_(options),
        window_(options.window),
        finder_(table, uses, options) {}

  Choice run() {
    choice_.rules = {options_.missing, finder_.definitions(), options_.keeps_all_rows};
    choice_.parts.resize(uses_.size());
    for (size_t i = 0; i < uses_.size(); ++i) take_named(uses_[i], choice_.parts[i].columns);
    if (window_ && takes(uses_[0].source, kInput, file_)) find_series_and_time();
    for (size_t i = 0; i < uses_.size(); ++i) {
      take_unnamed(uses_[i], choice_.parts[i].columns);
      settle(*uses_[i].schema, choice_.parts[i]);
    }
    return std::move(choice_);
  }

 private:
  void take_named(const FileUse& use, RoleColumns& columns) const {
    for (size_t role = 0; role < kRoles.size(); ++role) {
      if (!takes(use.source, role, file_)) continue;
      const Names& names = (use.source.*kRoles[role]).names;
      for (const std::string& name : role == kInput ? in_training_order(names, use.schema->features) : names)
        columns[role].push_back(role == kFold ? finder_.find_fold(name) : finder_.find(name));
    }
  }

  // Of all parts.
  Columns columns_in(std::initializer_list<size_t> roles) const {
    Columns columns;
    for (const TablePart& part : choice_.parts) {
      for (const size_t role : roles) columns.insert(part.columns[role].begin(), part.columns[role].end());
    }
    return columns;
  }

  // By default the time is the first column of dates, or else one that is named so.
  void find_series_and_time() {
    if (!window_.by.empty()) choice_.rules.series = finder_.find(window_.by);
    if (window_.time && !window_.time->empty()) choice_.rules.time = finder_.find(*window_.time);
    if (window_.time) return;
    const TableLayout& layout = table_.layout();
    const Columns labels = columns_in({kTarget, kWeight});
    for (size_t column = 0; column < table_.width(); ++column) {
      if (labels.contains(column) || column == choice_.rules.series) continue;
      const auto is_so_named = [&](const char* name) { return is_same_name(layout.names[column], name); };
      const bool is_named = layout.holds_numbers[column] &&
                            std::ranges::any_of(std::array{"time", "timestamp", "date", "datetime"}, is_so_named);
      if (!layout.holds_dates[column] && (!is_named || choice_.rules.time)) continue;
      choice_.rules.time = column;
      choice_.may_sort = layout.holds_dates[column];
      if (choice_.may_sort) return;
    }
  }

  void take_unnamed(const FileUse& use, RoleColumns& columns) {
    Columns taken;
    for (const auto& named : columns) taken.insert(named.begin(), named.end());
    for (size_t role = 0; role < kRoles.size(); ++role) {
      if (!takes(use.source, role, file_) || !columns[role].empty()) continue;
      const Schema& schema = *use.schema;
      if (role == kInput && !schema.features.empty()) {
        if (schema.is_inherited) check_ignores_no_feature(use.source, schema);
        for (const std::string& name : schema.features) columns[role].push_back(finder_.find_feature(name, schema));
        continue;
      }
      columns[role] = role == kInput ? default_features(use.source) : own_columns_but(taken);
      if (columns[role].empty()) refuse("{} has no columns left for the {}", table_.name(), kRoleNames[role]);
    }
  }

  std::vector<size_t> own_columns_but(const Columns& taken) {
    const Names& names = table_.layout().names;
    std::vector<size_t> columns;
    for (size_t i = 0; i < table_.width(); ++i) {
      if (taken.contains(i)) continue;
      if (names[i].empty()) {
        choice_.notes.push_back(
            fmt::format("{}: column {} has no name, like a row index, and is left out", table_.name(), i));
      } else {
        columns.push_back(table_.find(names[i]));  // which refuses a name that comes twice
      }
    }
    return columns;
  }

  // A definition comes after the table's own columns, or in the place of the one whose name it takes.
  std::vector<size_t> default_features(const Source& source) {
    const Definitions& definitions = finder_.definitions();
    Columns taken = columns_in({kTarget, kWeight, kLength, kFold});
    Columns barred =
        definitions.barred(columns_in({kTarget, kWeight, kFold}), columns_in({kLength}), sees_only_past(window_));
    for (const size_t target : sees_only_past(window_) ? columns_in({kTarget}) : Columns{}) {
      taken.erase(target);
      barred.erase(target);
    }
    for (const std::string& name : source.ignore) taken.insert(finder_.find(name));
    for (const std::optional<size_t>& key : {choice_.rules.series, choice_.rules.time}) {
      if (key) taken.insert(*key);
    }
    Columns replaced;
    for (size_t column = 0; column < table_.width(); ++column) {
      if (definitions.find(finder_.name(column))) replaced.insert(column);
    }
    std::erase_if(taken, [&](size_t column) { return replaced.contains(column); });
    std::vector<size_t> columns = own_columns_but(taken);
    for (size_t& column : columns) column = definitions.find(finder_.name(column)).value_or(column);
    for (size_t column = table_.width(); column < finder_.end(); ++column) {
      if (definitions.fault(column).empty() && !has(columns, column)) columns.push_back(column);
    }
    Names left_out;
    std::erase_if(columns, [&](size_t column) {
      if (!taken.contains(column) && barred.contains(column)) left_out.push_back(finder_.name(column));
      return taken.contains(column) || barred.contains(column);
    });
    if (!left_out.empty()) choice_.notes.push_back(note_on_barred(table_.name(), left_out));
    return columns;
  }

  void fix_features(Schema& schema, const std::vector<size_t>& inputs) {
    const TableLayout& layout = table_.layout();
    schema.columns = layout.names;
    schema.has_header = layout.has_header;
    // Weights that are trained already would not know what the flags of new categories mean.
    const bool finds_categories = schema.categories.empty() && schema.examples == 0 && !schema.is_inherited;
    Names found;
    for (const size_t column : inputs) {
      const std::string& name = schema.features.emplace_back(finder_.name(column));
      if (column >= table_.width()) continue;
      if (layout.holds_dates[column] && schema.format > 1 && schema.examples == 0) schema.dates.push_back(name);
      if (finds_categories && layout.holds_words[column]) schema.categories.push_back({found.emplace_back(name)});
    }
    drop_categories_of_others(schema);
    if (found.empty()) return;
    choice_.notes.push_back(fmt::format(
        "each value of the text in {} becomes a feature; confirm that in data.categories, or add to `ignore`",
        listed(found)));
  }

  void settle(Schema& schema, TablePart& part) {
    const std::vector<size_t>& inputs = part.columns[kInput];
    if (!inputs.empty() && schema.features.empty()) fix_features(schema, inputs);
    part.classes = schema.classes;
    if (inputs.empty() || inputs.size() != schema.features.size()) return;
    part.categories = places_of_categories(schema);
    for (size_t place = 0; place < inputs.size(); ++place) {
      if (has(schema.dates, schema.features[place]) && !has(part.categories, place) && inputs[place] < table_.width())
        part.dates.push_back(place);
    }
  }

  const TableReader& table_;
  const fs::path& file_;
  const std::vector<FileUse>& uses_;
  const ReadOptions& options_;
  const Windowing& window_;
  ColumnFinder finder_;
  Choice choice_;
};

}  // namespace

TableReader open_table(const fs::path& file, const std::vector<FileUse>& uses, const ReadOptions& options) {
  const int format = uses[0].schema->format;
  Dialect known = options.dialect;
  known.has_format_1_rules = format == 1;
  Names expected;
  bool has_input = false, has_target = false;
  for (const auto& [source, schema] : uses) {
    if (schema->has_header) std::ranges::copy(schema->features, std::back_inserter(known.features));
    std::ranges::copy(names_in_roles(source), std::back_inserter(expected));
    has_input = has_input || takes(source, kInput, file);
    has_target = has_target || takes(source, kTarget, file) || source.label;
  }
  // A row without any cell is no example of a table that holds whole examples.
  const bool is_whole =
      has_input && has_target && !options.window && !options.keeps_all_rows && !known.counts_empty_rows;
  known.counts_empty_rows = !is_whole && format > 1;
  std::ranges::copy(known.features, std::back_inserter(expected));
  for (const Definition& definition : options.definitions) {
    std::erase(known.features, definition.name);
    const ColumnExpression expression(definition);
    for (const ColumnExpression::Variable& variable : expression.variables()) expected.push_back(variable.name);
  }
  // A number may stand for a column's place, and would match a value in a row of data.
  std::erase_if(expected, [](const std::string& name) { return name.empty() || !std::isnan(parse_number(name)); });
  return {file, known, expected};
}

std::vector<Piece> open_table_pieces(const fs::path& file, const std::vector<FileUse>& uses, const ReadOptions& options,
                                     HostStore& store) {
  TableReader table = open_table(file, uses, options);
  const TableLayout& layout = table.layout();
  Names notes;
  if (layout.title_rows > 0)
    notes.push_back(fmt::format("{}: skipped a title of {} row(s)", table.name(), layout.title_rows));
  if (layout.has_guessed_header)
    notes.push_back(
        fmt::format("{}: took {} as the header; say so, or not, in data.header", table.name(), listed(layout.names)));
  const Choice chosen = TableChooser(table, file, uses, options).run();
  std::ranges::copy(chosen.notes, std::back_inserter(notes));
  std::vector<Piece> pieces = load_table(table, chosen.parts, chosen.rules, store);
  pieces[0].notes.insert(pieces[0].notes.begin(), notes.begin(), notes.end());
  for (Piece& piece : pieces) {
    piece.faults = chosen.rules.definitions.faults();
    piece.may_sort = chosen.may_sort;
  }
  return pieces;
}

}  // namespace lockstep
