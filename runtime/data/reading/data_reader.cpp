#include "runtime/data/reading/data_reader.hpp"

#include <algorithm>
#include <map>
#include <set>

#include "kernels/core/error.hpp"
#include "kernels/system/read_errors.hpp"
#include "runtime/data/columns/views.hpp"
#include "runtime/data/image_files/image_files.hpp"
#include "runtime/data/images/image_arrays.hpp"
#include "runtime/data/images/image_folder.hpp"
#include "runtime/data/labels/categories.hpp"
#include "runtime/data/labels/labels.hpp"
#include "runtime/data/reading/image_labels.hpp"
#include "runtime/data/reading/pieces.hpp"
#include "runtime/data/schema/gaps.hpp"
#include "runtime/data/schema/validation.hpp"
#include "runtime/formats/archives/file_formats.hpp"
#include "runtime/formats/bytes/glob.hpp"

namespace lockstep {
namespace {

namespace fs = std::filesystem;

// Each role gets the list of its own files.
Source with_files_listed(Source source) {
  if (source.fold.files.empty() && !source.fold.names.empty()) source.fold.files = source.input.files;
  for (const auto member : kRoles) {
    Role& role = source.*member;
    if (role.files.empty() && !role.column && (role || member == &Source::input)) role.files = source.files;
    for (const fs::path& pattern : std::exchange(role.files, {}))
      std::ranges::copy(matches_of(pattern), std::back_inserter(role.files));
  }
  if (source.input.files.empty() && !source.input.column) refuse("a set needs a file or a column as its input");
  if (source.label && source.target) refuse("give either a target or a label, not both");
  return source;
}

// A source as it concerns one of its files. Looking a file up in the whole lists would take time for each other one.
class SourceByFile {
 public:
  explicit SourceByFile(Source source) : brief_(std::move(source)) {
    brief_.files.resize(std::min<size_t>(brief_.files.size(), 1));
    for (size_t role = 0; role < kRoles.size(); ++role) {
      Paths& files = (brief_.*kRoles[role]).files;
      files_[role] = {files.begin(), files.end()};
      files.resize(std::min<size_t>(files.size(), 1));
    }
  }

  // A role that does not read `file` keeps one of its other files.
  Source operator[](const fs::path& file) const {
    Source source = brief_;
    for (size_t role = 0; role < kRoles.size(); ++role) {
      if (files_[role].contains(file)) (source.*kRoles[role]).files = {file};
    }
    return source;
  }

 private:
  Source brief_;
  std::array<std::set<fs::path>, kRoles.size()> files_;
};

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

DataSet DataReader::read(const std::vector<Source>& sources) {
  const bool is_first = schema_.examples == 0;
  const bool has_names =
      std::ranges::any_of(sources, &Source::has_names) || !schema_.inputs.empty() || !schema_.heads.empty();
  InputFiles input_files;
  DataSet set = has_names ? read_named(sources) : read_part(sources, schema_, options_, input_files);
  finds_classes_ = false;
  if (options_.missing.drops_unlabelled()) set = without_unlabelled(set, notes_);
  if (!is_first) return set;
  schema_.examples = set.examples();
  if (std::ranges::none_of(set.columns(), [](const ColumnPtr& column) { return holds_image_files(*column); }))
    check_needs_no_framing(set.first_input(), options_.images);
  return set;
}

DataSet DataReader::read_part(const std::vector<Source>& sources, Schema& schema, ReadOptions& given_options,
                              InputFiles& input_files) {
  const bool is_first = schema.examples == 0, has_inputs = !input_files.empty();
  ReadOptions options = given_options;
  if (is_first) options.images.trained = {};
  declare_categories(options.categories, schema);
  std::vector<Parts> all;
  std::vector<Targets> targets;
  Paths empty_classes;
  ImageConformer conformer(schema, given_options, notes_);
  for (const Source& given : sources) {
    const Source source = with_files_listed(given);
    Parts& parts = all.emplace_back();
    const SourceByFile by_file(source);
    std::map<fs::path, Piece> pieces;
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
          files_.push_back(file);
          std::ranges::copy(pieces[file].notes, std::back_inserter(notes_));
          std::ranges::copy(pieces[file].empty_classes, std::back_inserter(empty_classes));
        }
        parts.add(role, pieces[file]);
      }
    }
    if (!has_inputs) parts.conform_inputs(conformer, source);
    parts.conform_targets(conformer, source);
    if (source.label) parts.label_all(*source.label);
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

KeptColumns DataReader::keep(Source source, const Names& columns) const {
  if (columns.empty()) return {};
  const Schema& known = schema_.inputs.empty() ? schema_ : schema_.inputs[0];
  source = with_files_listed(source_of_input(source, known.name));
  const SourceByFile by_file(source);
  // Each file is checked now, and opened again when its rows are due.
  std::vector<std::function<RowSource()>> openers;
  const auto schema = std::make_shared<const Schema>(known);
  for (const fs::path& file : source.input.files) {
    if (is_image_path(file)) refuse("{} stands for images, which have no columns to keep", file.string());
    const FileKind kind = kind_of_file(file);
    if (kind == FileKind::array) refuse("{} is a single array, and has no columns to keep", file.string());
    if (kind == FileKind::table) {
      openers.emplace_back([=, own = by_file[file], dialect = options_.dialect] {
        return rows_of_table(open_table(file, own, dialect, *schema), columns);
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
  return {columns, [openers, next = size_t{0}, rows = RowSource()]() mutable {
            Names cells;
            while (!rows || !rows(cells)) {
              if (next == openers.size()) fail("the input changed while it was being read");
              rows = openers[next++]();
            }
            return cells;
          }};
}

}  // namespace lockstep
