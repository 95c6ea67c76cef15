#include "runtime/data/reading/data_reader.hpp"

#include <algorithm>
#include <iterator>

#include "kernels/core/error.hpp"
#include "kernels/system/read_errors.hpp"
#include "runtime/data/columns/views.hpp"
#include "runtime/data/columns/window_view.hpp"
#include "runtime/data/image_files/image_files.hpp"
#include "runtime/data/images/image_arrays.hpp"
#include "runtime/data/images/image_folder.hpp"
#include "runtime/data/labels/categories.hpp"
#include "runtime/data/labels/labels.hpp"
#include "runtime/data/reading/image_labels.hpp"
#include "runtime/data/reading/open_sources.hpp"
#include "runtime/data/reading/pieces.hpp"
#include "runtime/data/reading/windowing.hpp"
#include "runtime/data/schema/gaps.hpp"
#include "runtime/data/schema/validation.hpp"
#include "runtime/formats/archives/file_formats.hpp"
#include "runtime/formats/bytes/glob.hpp"

namespace lockstep {
namespace {

namespace fs = std::filesystem;

// The columns of each role, file by file.
struct Parts {
  std::array<std::vector<ColumnPtr>, kRoles.size()> columns;
  std::vector<Targets> targets;
  bool may_have_gaps = false;

  void add(size_t role, const Piece& piece) {
    const ColumnPtr& column = piece.set.*kRoleColumns[role];
    if (!column) return;
    columns[role].push_back(column);
    may_have_gaps |= role == kInput && piece.may_have_gaps && column->format().shape.size() < 4;
    if (role == kTarget)
      targets.push_back({column, piece.labels, piece.set.input && holds_image_files(*piece.set.input)});
  }

  void conform_inputs(ImageConformer& images, const Source& source) {
    for (ColumnPtr& input : columns[kInput]) input = images.input(input, !source.input.column);
  }

  void conform_targets(const ImageConformer& images, const Source& source) {
    for (size_t i = source.target.column ? 1 : 0; i < targets.size(); ++i) {
      const Column& input = *columns[kInput][std::min(i, columns[kInput].size() - 1)];
      columns[kTarget][i] = targets[i].column = images.target(targets[i].column, input);
    }
  }

  void label_all(const std::string& label) {
    for (const ColumnPtr& input : columns[kInput])
      columns[kTarget].push_back(targets.emplace_back(Targets::constant(label, *input)).column);
  }

  // Equal totals could hide files that are paired wrongly.
  void check_pairs() const {
    for (const auto& others : columns) {
      for (size_t i = 0; others.size() == columns[kInput].size() && i < others.size(); ++i)
        check_structure({.input = columns[kInput][i], .target = others[i]});
    }
  }

  DataSet joined(const Schema& schema, const ReadOptions& options) {
    check_pairs();
    std::ranges::transform(targets, columns[kTarget].begin(),
                           [&](const Targets& part) { return part.as_classes(schema, options); });
    DataSet set;
    for (size_t role = 0; role < columns.size(); ++role) {
      if (!columns[role].empty()) set.*kRoleColumns[role] = concatenate(columns[role]);
    }
    const Shape& shape = set.input->format().shape;
    const bool has_mask =
        set.length && shape.size() > 1 && shape[1] > 1 && set.length->format().shape == Shape{shape[0], shape[1]};
    if (has_mask) set = with_mask_as_lengths(set);
    check_structure(set);
    return set;
  }
};

void check_not_mixed(const std::vector<Parts>& all) {
  for (const Parts& parts : all) {
    for (const ColumnPtr& input : parts.columns[kInput]) {
      const Column& first = *all[0].columns[kInput][0];
      if (holds_image_files(*input) != holds_image_files(first))
        refuse("{} and {} cannot be one set, since only one of them is image files", first.name(), input->name());
    }
  }
}

void check_needs_no_framing(const Column& input, const ImageOptions& options) {
  if (options.channels > 0 || !options.size.empty())
    refuse("data.images is for image files, but the training input is {}; remove that key", input.name());
}

// Leaving such a class out would renumber those after it.
void check_has_every_class(const Names& classes, const Paths& empty_classes) {
  for (const fs::path& folder : empty_classes) {
    if (std::ranges::count(classes, folder.filename().string()) > 0) continue;
    refuse("the class folder {} has no images; remove it, or list all classes in data.classes", folder.string());
  }
}

// The images that the rows of a role's file are for: those in the same place of the input's list, or else all.
ColumnPtr images_for(const std::vector<ColumnPtr>& inputs, const Paths& files, const fs::path& file) {
  if (!std::ranges::all_of(inputs, [](const ColumnPtr& input) { return holds_image_files(*input); })) return nullptr;
  if (inputs.size() == files.size()) return inputs[std::ranges::find(files, file) - files.begin()];
  if (files.size() == 1) return concatenate(inputs);
  if (std::ranges::all_of(files, [](const fs::path& one) { return kind_of_file(one) == FileKind::array; }))
    return nullptr;
  refuse("{} is one of {} files of labels for {} of images; give one for each, or one for all", file.string(),
         files.size(), inputs.size());
}

// A folder that exists stands for itself, whatever its name holds.
fs::path with_folders_escaped(const fs::path& pattern) {
  fs::path literal;
  fs::path escaped;
  for (const fs::path& part : pattern) {
    const bool exists = type_of_file(literal /= part) == fs::file_type::directory;
    std::string name;
    for (const char letter : part.string()) {
      if (exists && std::string_view(R"(*?[\)").find(letter) != std::string_view::npos) name += '\\';
      name += letter;
    }
    escaped /= name;
  }
  return escaped;
}

// A source without weights counts with 1.
DataSet concatenate_sets(const std::vector<DataSet>& sets) {
  DataSet all;
  all.has_moved_steps = std::ranges::any_of(sets, &DataSet::has_moved_steps);
  for (size_t role = 0; role < kRoleColumns.size(); ++role) {
    const auto member = kRoleColumns[role];
    if (std::ranges::none_of(sets, [&](const DataSet& set) { return set.*member != nullptr; })) continue;
    std::vector<ColumnPtr> parts;
    for (const DataSet& set : sets) {
      if (!(set.*member) && member != &DataSet::weight)
        refuse("{} has no {}, but other files of its set do", set.input->name(), kRoleNames[role]);
      parts.push_back(
          set.*member ? set.*member
                      : array_in_memory({set.examples()}, std::vector<float>(set.examples(), 1), set.input->name()));
    }
    all.*member = concatenate(parts);
  }
  return all;
}

// Fills in the next row's cells, or returns false at the end of its file.
using RowSource = std::function<bool(Names&)>;

RowSource rows_of_table(TableReader opened, const Names& names) {
  const auto table = std::make_shared<TableReader>(std::move(opened));
  std::vector<size_t> columns;
  for (const std::string& name : names) columns.push_back(table->find(name));
  return [table, columns](Names& cells) {
    if (!table->next()) return false;
    for (const size_t column : columns) cells.emplace_back(table->text(column));
    return true;
  };
}

Names keys_to_keep(const Archive& archive, const Names& names, int64_t rows) {
  Names kept;
  for (const std::string& name : names) {
    const Names keys = archive.expand(name);
    archive.check_readable(kept.emplace_back(keys[0]));
    if (keys.size() > 1 || archive.at(keys[0]).shape() != Shape{rows})
      refuse("'{}' cannot be kept: name an array with one value for each of the {} examples", name, rows);
  }
  return kept;
}

RowSource rows_of_arrays(const std::vector<Array>& arrays) {
  const int64_t rows = arrays[0].header.shape[0];
  return [arrays, rows, row = int64_t{0}](Names& cells) mutable {
    if (row == rows) return false;
    for (const Array& array : arrays) cells.push_back(array.text(row));
    ++row;
    return true;
  };
}

}  // namespace

Paths matches_of(const fs::path& pattern) {
  if (pattern.string().find_first_of("*?[") == std::string::npos || type_of_file(pattern) != fs::file_type::not_found)
    return {pattern};
  Paths files = expand_glob(with_folders_escaped(pattern));
  if (files.empty()) refuse("no file matches {}", pattern.string());
  return files;
}

DataReader::DataReader(HostStore& store, ReadOptions options, Schema schema)
    : store_(store), options_(std::move(options)), schema_(std::move(schema)) {
  // Windows are not row for row anyway.
  if (options_.keeps_all_rows && options_.missing.action == Missing::Action::drop && !options_.window)
    options_.missing = {};
}

DataSet DataReader::read(const std::vector<Source>& sources) {
  const bool is_first = schema_.examples == 0;
  const bool has_names =
      std::ranges::any_of(sources, &Source::has_names) || !schema_.inputs.empty() || !schema_.heads.empty();
  Opening opening;
  DataSet set = has_names ? read_named(sources, opening) : read_unnamed(sources, opening);
  finds_classes_ = false;
  set = arranged(set, opening);
  for (const NamedInput& input : set.inputs) {
    if (Shape& shape = schema_.of_input(input.name).shape; shape.empty()) shape = input.values->example_shape();
  }
  if (!is_first) return set;
  schema_.examples = set.examples();
  if (std::ranges::none_of(set.columns(), [](const ColumnPtr& column) { return holds_image_files(*column); }))
    check_needs_no_framing(set.first_input(), options_.images);
  return set;
}

std::vector<std::vector<OpenPart>> DataReader::open(std::vector<std::vector<OpenPart>> parts, Opening& opening) {
  std::vector<std::vector<OpenPart>> by_part(parts.at(0).size());
  for (std::vector<OpenPart>& source : parts) {
    if (!open_parts(source, options_, store_, opening)) continue;
    for (size_t part = 0; part < source.size(); ++part) by_part[part].push_back(std::move(source[part]));
  }
  std::ranges::copy(opening.notes, std::back_inserter(notes_));
  std::ranges::copy(opening.files, std::back_inserter(files_));
  for (size_t i = 0; i < options_.definitions.size() && schema_.examples == 0; ++i) {
    if (!opening.faults) refuse("{}", fault_in(options_.definitions[i], "this is for tables and named arrays"));
    if (const std::string& fault = (*opening.faults)[i]; !fault.empty()) refuse("{}", fault);
  }
  if (by_part[0].empty()) {
    const std::string problem = fmt::format("no row of {} is left", opening.files.at(0).string());
    refuse("{}", options_.selection ? fault_in(*options_.selection, problem) : problem + ", since each has a gap");
  }
  return by_part;
}

DataSet DataReader::read_unnamed(const std::vector<Source>& sources, Opening& opening) {
  declare_categories(options_.categories, schema_);
  std::vector<std::vector<OpenPart>> parts;
  parts.reserve(sources.size());
  for (const Source& source : sources) parts.push_back({{with_files_listed(source), &schema_}});
  InputFiles input_files;
  return read_part(open(std::move(parts), opening)[0], schema_, options_, input_files);
}

DataSet DataReader::arranged(DataSet set, const Opening& opening) {
  std::vector<Fate> fates;
  for (const Piece& file : opening.first_input) {
    fates.insert(fates.end(), file.fates.begin(), file.fates.end());
    if (file.fates.empty() && (options_.selection || options_.window)) fates.resize(fates.size() + file.rows());
  }
  const auto unselected = std::ranges::count(fates, Fate::unselected);
  if (unselected > 0 && !options_.keeps_all_rows)
    notes_.push_back(fmt::format("{}: data.select leaves out {} of {} rows", set.name(), unselected, fates.size()));
  file_rows_ =
      options_.selection || options_.window ? rows_present(fates, options_.keeps_all_rows) : std::vector<int>{};
  if (unselected > 0 && options_.keeps_all_rows) {
    std::vector<int> excused;
    for (int example = 0; example < set.examples(); ++example) {
      if (fates[file_rows_[example]] == Fate::unselected) excused.push_back(example);
    }
    set = with_blanks(set, excused, notes_);
  }
  if (!options_.window)
    return options_.missing.drops_unlabelled() && !options_.keeps_all_rows ? without_unlabelled(set, notes_) : set;
  set = cut_into_windows(set, opening.first_input, options_, notes_);
  std::vector<int> last_rows = last_rows_of_windows(set.first_input());
  for (int& row : last_rows) row = file_rows_[row];
  file_rows_ = std::move(last_rows);
  return set;
}

DataSet DataReader::read_part(std::vector<OpenPart>& sources, Schema& schema, ReadOptions& given_options,
                              InputFiles& input_files) {
  const bool is_first = schema.examples == 0, has_inputs = !input_files.empty();
  ReadOptions options = given_options;
  if (is_first) options.images.trained = {};
  std::vector<Parts> all;
  std::vector<Targets> targets;
  Paths empty_classes;
  ImageConformer conformer(schema, given_options, notes_);
  for (OpenPart& opened : sources) {
    const Source& source = opened.source;
    auto& pieces = opened.pieces;
    Parts& parts = all.emplace_back();
    const SourceByFile by_file(source);
    if (has_inputs) parts.columns[kInput] = input_files[all.size() - 1];
    for (size_t role = has_inputs ? kTarget : kInput; role < kRoles.size(); ++role) {
      Piece ready;
      ready.set.*kRoleColumns[role] = (source.*kRoles[role]).column;
      parts.add(role, ready);
      // Without a role of their own, lengths may come from a mask beside the input.
      const Paths& files = (source.*kRoles[role] ? source.*kRoles[role] : source.input).files;
      for (const fs::path& file : files) {
        if (!pieces.contains(file)) {
          const ColumnPtr images =
              role != kInput && schema.format > 1 ? images_for(parts.columns[kInput], files, file) : nullptr;
          pieces[file] = images ? open_piece_for_images(file, *images, by_file[file], options, schema, store_)
                                : open_piece(file, by_file[file], options, schema, store_);
          if (pieces[file].examples() < pieces[file].rows() && !images)
            refuse("rows of {} cannot be dropped beside image files; set data.missing to mean", file.string());
          files_.push_back(file);
          std::ranges::copy(pieces[file].notes, std::back_inserter(notes_));
          std::ranges::copy(pieces[file].empty_classes, std::back_inserter(empty_classes));
        }
        parts.add(role, pieces[file]);
      }
    }
    if (!has_inputs) parts.conform_inputs(conformer, source);
    parts.conform_targets(conformer, source);
    if (const std::optional<std::string>& label = source.label) parts.label_all(*label);
    targets.insert(targets.end(), parts.targets.begin(), parts.targets.end());
  }

  check_not_mixed(all);
  if ((is_first || finds_classes_) && schema.classes.empty()) {
    schema.classes = classes_among(targets, schema.format, notes_);
    check_has_every_class(schema.classes, empty_classes);
  }
  if (!has_inputs) {
    std::vector<ColumnPtr*> inputs;
    for (Parts& parts : all) {
      for (ColumnPtr& input : parts.columns[kInput]) inputs.push_back(&input);
    }
    drop_categories_of_others(schema);
    expand_categories(inputs, schema, notes_);
    for (const Parts& parts : all) input_files.push_back(parts.columns[kInput]);
  }
  std::vector<DataSet> sets;
  sets.reserve(all.size());
  for (Parts& parts : all) sets.push_back(parts.joined(schema, options));
  DataSet set = concatenate_sets(sets);
  set.has_gaps = options.missing.action == Missing::Action::mean && std::ranges::any_of(all, &Parts::may_have_gaps);
  if (!is_first) return set;
  schema.examples = set.examples();
  schema.read_with = given_options;
  schema.has_lengths = set.length != nullptr;
  if (schema.format == 1) schema.has_pixels = set.input->format().scale == kPixelScale;
  given_options.images.trained = set.input->example_shape();
  return set;
}

KeptColumns DataReader::keep(Source source, const std::string& input, const Names& columns) const {
  if (columns.empty()) return {};
  const Schema& known = schema_.of_input(input);
  source = with_files_listed(source_of_input(source, known.name));
  const SourceByFile by_file(source);
  // Each file is checked now, and opened again when its rows are due.
  std::vector<std::function<RowSource()>> openers;
  const auto schema = std::make_shared<Schema>(known);
  for (const fs::path& file : source.input.files) {
    if (is_image_path(file)) refuse("{} stands for images, which have no columns to keep", file.string());
    const FileKind kind = kind_of_file(file);
    if (kind == FileKind::array) refuse("{} is a single array, and has no columns to keep", file.string());
    if (kind == FileKind::table) {
      openers.emplace_back([=, own = by_file[file], options = options_] {
        return rows_of_table(open_table(file, {{own, schema.get()}}, options), columns);
      })();
      continue;
    }
    Schema unchanged = known;
    const int rows = open_piece(file, by_file[file], options_, unchanged, store_).set.examples();
    const auto open = [=](HostStore& store) { return open_archive(file, store, schema->format == 1); };
    keys_to_keep(*open(store_), columns, rows);
    openers.emplace_back([=] {
      HostStore store;
      const auto archive = open(store);
      return rows_of_arrays(archive->open_all(keys_to_keep(*archive, columns, rows)));
    });
  }
  const auto next_row = [openers, next = size_t{0}, rows = RowSource()]() mutable {
    Names cells;
    while (!rows || !rows(cells)) {
      if (next == openers.size()) fail("the input changed while it was being read");
      rows = openers[next++]();
    }
    return cells;
  };
  return {columns,
          [read = std::function<Names()>(next_row), wanted = file_rows_, row = 0, example = size_t{0}]() mutable {
            for (; !wanted.empty() && row < wanted[example]; ++row) read();
            ++row;
            ++example;
            return read();
          }};
}

}  // namespace lockstep
