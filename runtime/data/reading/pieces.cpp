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

Piece open_piece(const fs::path& file, const Source& source, const ReadOptions& options, Schema& schema,
                 HostStore& store) {
  if (is_image_path(file)) return open_image_piece(file, source, options, schema);
  const FileKind kind = kind_of_file(file);
  if (kind == FileKind::table) return open_table_piece(file, source, options, schema, store);
  return kind == FileKind::array ? open_array_piece(file, source, schema)
                                 : open_archive_piece(file, source, schema, store);
}

}  // namespace lockstep
