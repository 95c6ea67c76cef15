// Opens the files of a source for all its parts at once, so that a table is parsed once, and all keep the same rows.
#pragma once

#include <array>
#include <map>
#include <set>

#include "runtime/data/reading/pieces.hpp"

namespace lockstep {

// Each role gets the list of its own files.
Source with_files_listed(Source source, bool has_input = true);

// A source as it concerns one of its files. Looking a file up in the whole lists would take time for each other one.
class SourceByFile {
 public:
  explicit SourceByFile(Source source);

  bool has_files() const;
  bool reads(const std::filesystem::path& file) const;
  // A role that does not read `file` keeps one of its other files.
  Source operator[](const std::filesystem::path& file) const;

 private:
  Source brief_;
  std::array<std::set<std::filesystem::path>, kRoles.size()> files_;
};

// What one input or one head takes from a source, or all of a source without names.
struct OpenPart {
  Source source;  // with its files listed
  Schema* schema;
  std::map<std::filesystem::path, Piece> pieces{};  // none beside image files, whose labels are matched to them later
};

// What opening a set's sources has shown.
struct Opening {
  Names notes{};
  Paths files{};
  std::vector<Piece> first_input{};  // file by file, for what they say of rows
  std::optional<Names> faults{};     // of each definition that no file could give; absent if none had columns
};

// Fills the pieces of the `parts` of one source, of which the first has an input. Leaves out of each the rows that any
// of them leaves out. Returns whether some remain.
bool open_parts(std::span<OpenPart> parts, const ReadOptions& options, HostStore& store, Opening& opening);

}  // namespace lockstep
