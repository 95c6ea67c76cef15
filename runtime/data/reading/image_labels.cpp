#include "runtime/data/reading/image_labels.hpp"

#include <algorithm>
#include <cmath>
#include <iterator>
#include <ranges>
#include <unordered_map>
#include <unordered_set>
#include <utility>

#include "kernels/core/error.hpp"
#include "runtime/data/image_files/image_files.hpp"
#include "runtime/data/image_files/mask_files.hpp"
#include "runtime/data/images/image_folder.hpp"
#include "runtime/data/labels/labels.hpp"
#include "runtime/data/reading/pieces.hpp"
#include "runtime/formats/archives/file_formats.hpp"
#include "runtime/formats/words/names.hpp"
#include "runtime/formats/words/numbers.hpp"

namespace lockstep {
namespace {

namespace fs = std::filesystem;

constexpr int kNoRow = -1;

// A column that may name the images.
struct NameColumn {
  std::string title;
  Names cells{};
  Names keys{};             // the cells as they were looked up
  std::vector<int> rows{};  // for each image, the first that names it
  int64_t found = 0;

  bool has_file_names() const { return !cells.empty() && ImageFile::is_named_like_one(cells[0]); }
};

std::string without_extension(const std::string& name) {
  return ImageFile::is_named_like_one(name) ? name.substr(0, name.rfind('.')) : name;
}

// Spreadsheets and integer columns drop the zeros of 007.
std::string as_key(std::string name) {
  std::ranges::replace(name, '\\', '/');
  if (name.find_first_not_of("0123456789") == std::string::npos && !name.empty())
    return name.substr(std::min(name.find_first_not_of('0'), name.size() - 1));
  if (name.find('/') == std::string::npos) return name;
  name = fs::path(name).lexically_normal().string();
  while (name.starts_with("../")) name.erase(0, 3);
  return name.substr(name.starts_with('/') ? 1 : 0);
}

// Each image takes the row with the longest end of its path, with or without the extension.
void look_up(NameColumn& column, const Names& paths) {
  std::unordered_map<std::string_view, int> row_of;
  for (int row = 0; const std::string& key : column.keys) row_of.try_emplace(key, row++);
  const auto find = [&](const std::string& path) {
    for (size_t slash = path.find('/'); slash != std::string::npos; slash = path.find('/', slash + 1)) {
      if (const auto found = row_of.find(std::string_view(path).substr(slash + 1)); found != row_of.end())
        return found->second;
      if (const auto found = row_of.find(as_key(without_extension(path.substr(slash + 1)))); found != row_of.end())
        return found->second;
    }
    return kNoRow;
  };
  column.rows.resize(paths.size());
  std::ranges::transform(paths, column.rows.begin(), find);
  column.found = std::ssize(paths) - std::ranges::count(column.rows, kNoRow);
}

void drop_shared_folders(Names& keys) {
  std::string shared = keys[0];
  for (const std::string& key : keys) shared.erase(std::ranges::mismatch(shared, key).in1, shared.end());
  for (std::string& key : keys) key.erase(0, shared.rfind('/') + 1);
}

// Since `table` was written, the images may have moved or been converted; but not if its own are still there.
void match(NameColumn& column, const Names& paths, const fs::path& table) {
  std::ranges::transform(column.cells, std::back_inserter(column.keys), as_key);
  look_up(column, paths);
  std::error_code ignored;
  if (column.found > 0 || !column.has_file_names() || fs::exists(table.parent_path() / column.cells[0], ignored))
    return;
  drop_shared_folders(column.keys);
  look_up(column, paths);
  if (column.found > 0) return;
  for (std::string& key : column.keys) key = as_key(without_extension(key));
  look_up(column, paths);
}

// Null if none names any image. Row numbers can pass for the names of numbered files, so they count last.
const NameColumn* choose(std::vector<NameColumn>& columns, const Names& paths, const fs::path& table) {
  if (std::ranges::any_of(columns, &NameColumn::has_file_names))
    std::erase_if(columns, std::not_fn(&NameColumn::has_file_names));
  int64_t most = 0;
  for (NameColumn& column : columns) {
    match(column, paths, table);
    most = std::max(most, column.found);
  }
  std::erase_if(columns,
                [&](const NameColumn& column) { return !column.has_file_names() && 2 * column.found <= most; });
  if (!std::ranges::all_of(columns, &std::string::empty, &NameColumn::title))
    std::erase_if(columns, [](const NameColumn& column) { return column.title.empty(); });
  if (columns.empty()) return nullptr;
  const NameColumn& best = *std::ranges::max_element(columns, {}, &NameColumn::found);
  for (const NameColumn& other : columns) {
    if (2 * other.found > best.found && other.rows != best.rows) {
      refuse("the columns {} and {} of {} could each name the images; list the wrong one under `ignore`",
             shown(best.title), shown(other.title), table.string());
    }
  }
  return &best;
}

Names names_in_use(const Source& source, const fs::path& file) {
  Names names = source.ignore;
  for (size_t role = 0; role < kRoles.size(); ++role) {
    if (takes(source, role, file)) std::ranges::copy((source.*kRoles[role]).names, std::back_inserter(names));
  }
  return names;
}

// In a table of text alone, only the file names show whether the first row is a header.
std::optional<bool> has_header(const fs::path& file, const Source& source, const ReadOptions& options, Schema& schema) {
  if (options.dialect.header) return options.dialect.header;
  TableReader table = open_table(file, {{source, &schema}}, options);
  const auto is_file = [](const std::string& cell) { return ImageFile::is_named_like_one(cell); };
  if (table.layout().has_header) return std::ranges::none_of(table.layout().names, is_file);
  for (int row = 0; row < 2 && table.next(); ++row) {
    for (size_t i = 0; i < table.width(); ++i) {
      if (is_file(std::string(table.text(i)))) return row == 1;
    }
  }
  return std::nullopt;
}

std::vector<NameColumn> spare_columns(TableReader table, const Names& in_use) {
  std::vector<size_t> taken;
  std::ranges::transform(in_use, std::back_inserter(taken), [&](const std::string& name) { return table.find(name); });
  std::vector<size_t> places;
  std::vector<NameColumn> columns;
  for (size_t i = 0; i < table.width(); ++i) {
    if (!has(taken, i)) columns.push_back({table.layout().names[places.emplace_back(i)]});
  }
  while (table.next()) {
    for (size_t i = 0; i < places.size(); ++i) columns[i].cells.emplace_back(table.text(places[i]));
  }
  return columns;
}

// Those of text, or of whole numbers, with one value for each row.
std::vector<NameColumn> spare_arrays(const Archive& archive, const Names& in_use) {
  Names taken;
  for (const std::string& name : in_use) std::ranges::copy(archive.expand(name), std::back_inserter(taken));
  std::vector<NameColumn> columns;
  for (const ArchiveEntry& entry : archive.entries()) {
    const Encoding& encoding = entry.field.encoding;
    if (!entry.is_readable() || entry.shape().size() != 1 || has(taken, entry.key)) continue;
    if (!encoding.is_text() && !(encoding.is_integer() && !in_use.empty())) continue;
    const Array array = archive.open(entry.key);
    NameColumn& column = columns.emplace_back(NameColumn{entry.key});
    for (int64_t row = 0; row < array.header.shape[0]; ++row) column.cells.push_back(array.text(row));
  }
  return columns;
}

Names paths_of(const Column& images) {
  const fs::path here = fs::current_path();
  Names paths;
  for (int i = 0; i < images.examples(); ++i) {
    const ImageOrigin origin(images, i);
    paths.push_back((here / origin.files->path_of(origin.example)).lexically_normal().string());
  }
  return paths;
}

// Each image must have a row of its own. Returns how many rows name none.
int64_t check_pairs(const NameColumn& names, const Names& paths, const DataSet& rows, const std::string& table) {
  if (const auto lost = std::ranges::find(names.rows, kNoRow); lost != names.rows.end()) {
    refuse("{} has no row for {} image(s), such as {}; name each in its column {}, or take it out of the folder", table,
           std::ssize(paths) - names.found, paths[lost - names.rows.begin()], shown(names.title));
  }
  std::unordered_map<std::string_view, size_t> image_of;
  for (size_t image = 0; image < paths.size(); ++image) {
    const int row = names.rows[image];
    if (const auto [other, is_new] = image_of.try_emplace(names.keys[row], image); !is_new) {
      refuse("{} in {} could be {} or {}; give each a row, with its folder and its extension", shown(names.cells[row]),
             table, paths[other->second], paths[image]);
    }
  }
  int64_t spare = 0;
  for (int64_t row = 0; row < std::ssize(names.keys); ++row) {
    const auto image = image_of.find(names.keys[row]);
    spare += image == image_of.end() ? 1 : 0;
    if (image == image_of.end() || names.rows[image->second] == row) continue;
    for (const ColumnPtr& column : rows.columns()) {
      if (column->values(row, 1) != column->values(names.rows[image->second], 1))
        refuse("{} has rows for {} that differ; keep one of them", table, shown(names.cells[row]));
    }
  }
  return spare;
}

void check_has_no_gaps(const Piece& piece, const Names& paths, const Names& classes) {
  for (const ColumnPtr& column : piece.set.columns()) {
    const auto is_missing = [&](float value) {
      if (column != piece.set.target || piece.labels.empty()) return std::isnan(value);
      const std::string& label = piece.labels[static_cast<size_t>(value)];
      return is_gap(label) && !has(classes, label);
    };
    const std::vector<float> values = column->values(0, column->examples());
    const auto gap = std::ranges::find_if(values, is_missing);
    if (gap == values.end()) continue;
    const int width = column->example_elements();
    refuse("{} has no {} for {}; mend it, {}or set data.missing to drop", column->name(),
           piece.labels.empty() ? "number" : "label", paths[(gap - values.begin()) / width],
           width > 1 ? "choose the columns with `key`, " : "");
  }
}

// Such as the _mask of 007_mask.
void drop_shared_ending(Names& names) {
  std::string shared = names[0];
  for (const std::string& name : names)
    shared.erase(shared.begin(),
                 std::ranges::mismatch(shared | std::views::reverse, name | std::views::reverse).in1.base());
  shared.erase(0, shared.find_first_of("_-."));
  for (std::string& name : names) name.resize(name.size() - shared.size());
}

// For each image, the mask that has its name.
std::vector<MaskFiles::Pair> pair_with_masks(const Names& paths, const ImageFiles& masks) {
  NameColumn names;
  for (int i = 0; i < masks.examples(); ++i) names.cells.push_back(without_extension(masks.name_of(i)));
  const auto look_for_names = [&] {
    names.keys.clear();
    std::ranges::transform(names.cells, std::back_inserter(names.keys), as_key);
    look_up(names, paths);
  };
  look_for_names();
  if (names.found == 0) {
    drop_shared_ending(names.cells);
    look_for_names();
  }
  const std::unordered_multiset<std::string_view> keys(names.keys.begin(), names.keys.end());
  std::vector<const std::string*> image_of(masks.examples());
  std::vector<MaskFiles::Pair> pairs;
  for (size_t i = 0; i < paths.size(); ++i) {
    const int row = names.rows[i];
    if (row == kNoRow)
      refuse("{} has no mask for {}; give it one with the image's name, or take the image out", masks.name(), paths[i]);
    const fs::path mask = masks.path_of(row);
    if (keys.count(names.keys[row]) > 1)
      refuse("{} has several masks for {}; keep one of them", masks.name(), paths[i]);
    if (const std::string* other = std::exchange(image_of[row], &paths[i]))
      refuse("{} could be the mask of {} or {}; put the masks in folders like the images'", mask.string(), *other,
             paths[i]);
    if (ImageFile::is_named_like_jpeg(mask))
      refuse("{} is a JPEG, which does not keep a mask's numbers exactly; save the masks as PNG", mask.string());
    pairs.push_back({paths[i], mask});
  }
  return pairs;
}

Piece open_masks(const fs::path& path, const Column& images, const ReadOptions& options, const Schema& schema) {
  Piece piece = open_images(path, options, schema, false);
  const ColumnPtr files = std::exchange(piece.set.input, nullptr);
  piece.set.target =
      std::make_shared<MaskFiles>(path.string(), pair_with_masks(paths_of(images), *ImageOrigin(*files).files),
                                  ImageOrigin(images).files->framing(), files->format().type);
  return piece;
}

}  // namespace

Piece open_piece_for_images(const fs::path& file, const Column& images, Source source, ReadOptions options,
                            Schema& schema, HostStore& store) {
  if (is_image_path(file) && takes(source, kTarget, file) && source.target.names.empty())
    return open_masks(file, images, options, schema);
  const FileKind kind = is_image_path(file) ? FileKind::array : kind_of_file(file);
  if (kind == FileKind::array) return open_piece(file, source, options, schema, store);
  const bool is_table = kind == FileKind::table;
  if (is_table) options.dialect.header = has_header(file, source, options, schema);
  const Names in_use = names_in_use(source, file);
  std::vector<NameColumn> columns = is_table ? spare_columns(open_table(file, {{source, &schema}}, options), in_use)
                                             : spare_arrays(*open_archive(file, store), in_use);
  Names others;
  for (const NameColumn& column : columns) {
    if (!column.title.empty() && !column.has_file_names()) others.push_back(column.title);
  }
  const Names paths = paths_of(images);
  const NameColumn* names = choose(columns, paths, file);
  if (names == nullptr && !is_table) return open_piece(file, source, options, schema, store);
  if (names == nullptr) {
    refuse("no column of {} names the images of {}, such as {}; add a column with each row's file name", file.string(),
           images.name(), paths[0]);
  }
  for (size_t role = 0; role < kRoles.size(); ++role) {
    Names& keys = (source.*kRoles[role]).names;
    if (!takes(source, role, file) || !keys.empty()) continue;
    keys = is_table ? others : open_archive(file, store)->keys();
    std::erase(keys, names->title);
    if (keys.empty() || (!is_table && keys.size() > 1))
      refuse("{} needs the images' file names, and beside them the {}; add what it lacks, or name the key",
             file.string(), kRoleNames[role]);
  }

  // Gaps are kept, since their rows may name no image.
  const Missing::Action action = std::exchange(options.missing.action, Missing::Action::mean);
  Piece piece = open_piece(file, source, options, schema, store);
  for (const ColumnPtr& column : piece.set.columns()) {
    if (column->examples() != std::ssize(names->cells))
      refuse("{} has {} rows, but {} names {} files", column->name(), column->examples(), shown(names->title),
             names->cells.size());
  }
  if (const int64_t spare = check_pairs(*names, paths, piece.set, file.string()); spare > 0)
    piece.notes.push_back(
        fmt::format("{}: {} row(s) name no image of {}, and are left out", file.string(), spare, images.name()));
  piece.narrow(names->rows);
  if (is_table && action != Missing::Action::drop && action != Missing::Action::mean)
    check_has_no_gaps(piece, paths, schema.classes);
  return piece;
}

}  // namespace lockstep
