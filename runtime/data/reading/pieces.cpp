#include "runtime/data/reading/pieces.hpp"

#include <boost/algorithm/string/case_conv.hpp>

#include <algorithm>
#include <map>
#include <set>

#include "kernels/core/error.hpp"
#include "runtime/data/images/image_folder.hpp"
#include "runtime/formats/archives/file_formats.hpp"

namespace lockstep {
namespace {

namespace fs = std::filesystem;

Piece open_image_piece(const fs::path& path, const Source& source, const ReadOptions& options, const Schema& schema) {
  for (size_t role = 0; role < kRoles.size(); ++role) {
    if (takes(source, role, path) && (role != kInput || !source.input.names.empty()))
      refuse("{} stands for images, which have no columns; give the {} as a file of its own", path.string(),
             kRoleNames[role]);
  }
  return open_images(path, options, schema, source.has_class_folders && !source.target && !source.label);
}

}  // namespace

bool takes(const Source& source, size_t role, const fs::path& file) { return has((source.*kRoles[role]).files, file); }

Names match_features(const Names& names, const Names& trained) {
  using Form = std::string (*)(const std::string&);
  constexpr std::array<Form, 4> kForms{
      [](const std::string& name) { return name; },
      [](const std::string& name) { return name.substr(name.find('/') + 1); }, leaf_of,
      [](const std::string& name) { return boost::to_lower_copy(leaf_of(name), std::locale::classic()); }};
  Names matched(trained.size());
  std::set<std::string> unmatched(names.begin(), names.end());
  for (const Form form : kForms) {
    std::map<std::string, Names> by_form;
    for (const std::string& name : unmatched) by_form[form(name)].push_back(name);
    for (size_t i = 0; i < trained.size(); ++i) {
      const Names& alike = by_form[form(trained[i])];
      if (matched[i].empty() && alike.size() == 1 && unmatched.erase(alike[0]) > 0) matched[i] = alike[0];
    }
  }
  return matched;
}

Names in_training_order(const Names& names, const Names& trained) {
  if (names.size() != trained.size() || names == trained) return names;
  const Names ordered = match_features(names, trained);
  return has(ordered, "") ? names : ordered;
}

bool sees_only_past(const Windowing& window) { return window && !has(window.ahead, 0); }

std::vector<Piece> open_pieces(const fs::path& file, const std::vector<FileUse>& uses, const ReadOptions& options,
                               HostStore& store) {
  const bool is_image = is_image_path(file);
  const FileKind kind = is_image ? FileKind::array : kind_of_file(file);
  if (kind == FileKind::table) return open_table_pieces(file, uses, options, store);
  if (kind != FileKind::array) return open_archive_pieces(file, uses, options, store);
  std::vector<Piece> pieces;
  pieces.reserve(uses.size());
  for (const auto& [source, schema] : uses) {
    const Windowing& window = options.window;
    if (takes(source, kInput, file) && !(window.by + window.time.value_or("")).empty())
      refuse("{} has no columns for data.window.by or data.window.time", file.string());
    pieces.push_back(is_image ? open_image_piece(file, source, options, *schema)
                              : open_array_piece(file, source, *schema));
  }
  return pieces;
}

Piece open_piece(const fs::path& file, const Source& source, const ReadOptions& options, Schema& schema,
                 HostStore& store) {
  return std::move(open_pieces(file, {{source, &schema}}, options, store)[0]);
}

}  // namespace lockstep
