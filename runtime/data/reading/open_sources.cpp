#include "runtime/data/reading/open_sources.hpp"

#include <algorithm>
#include <iterator>

#include "kernels/core/error.hpp"
#include "runtime/data/columns/views.hpp"
#include "runtime/data/image_files/image_files.hpp"
#include "runtime/data/images/image_folder.hpp"
#include "runtime/data/reading/data_reader.hpp"

namespace lockstep {
namespace {

namespace fs = std::filesystem;

bool has_image_files(const OpenPart& part) {
  return std::ranges::any_of(kRoles, [&](const auto member) {
    const Role& role = part.source.*member;
    return (role.column && holds_image_files(*role.column)) || std::ranges::any_of(role.files, is_image_path);
  });
}

void note_file(const fs::path& file, const Piece& piece, Opening& opening) {
  opening.files.push_back(file);
  if (piece.faults.empty()) return;
  if (!opening.faults) opening.faults = piece.faults;
  for (size_t i = 0; i < piece.faults.size(); ++i) {
    if (piece.faults[i].empty()) (*opening.faults)[i].clear();
  }
}

void open_files(std::span<OpenPart> parts, const ReadOptions& options, HostStore& store, Opening& opening) {
  std::vector<SourceByFile> by_file;
  Paths files;
  for (const OpenPart& part : parts) {
    by_file.emplace_back(part.source);
    for (const auto role : kRoles) std::ranges::copy((part.source.*role).files, std::back_inserter(files));
  }
  for (std::set<fs::path> opened; const fs::path& file : files) {
    if (!opened.insert(file).second) continue;
    std::vector<FileUse> uses;
    std::vector<OpenPart*> users;
    for (size_t i = 0; i < parts.size(); ++i) {
      if (!by_file[i].reads(file)) continue;
      uses.push_back({by_file[i][file], parts[i].schema});
      users.push_back(&parts[i]);
    }
    const auto has_own_file = [&](const SourceByFile& part) { return part.has_files() && !part.reads(file); };
    ReadOptions own = options;
    own.dialect.counts_empty_rows = std::ranges::any_of(by_file, has_own_file);
    std::vector<Piece> pieces = open_pieces(file, uses, own, store);
    note_file(file, pieces[0], opening);
    for (size_t i = 0; i < pieces.size(); ++i) {
      std::ranges::copy(pieces[i].notes, std::back_inserter(opening.notes));
      users[i]->pieces[file] = std::move(pieces[i]);
    }
  }
}

// The rows of one role: those of its column in memory, then those of its files.
struct Lane {
  ColumnPtr* column;
  std::vector<Piece*> pieces{};
  std::string name{};

  int first_file_row() const { return *column ? (*column)->examples() : 0; }
  int64_t rows() const {
    int64_t sum = first_file_row();
    for (const Piece* piece : pieces) sum += piece->rows();
    return sum;
  }
};

std::vector<Lane> lanes_of(std::span<OpenPart> parts) {
  std::vector<Lane> lanes;
  for (OpenPart& part : parts) {
    for (const auto member : kRoles) {
      Role& role = part.source.*member;
      if (!role.column && role.files.empty()) continue;
      Lane& lane = lanes.emplace_back(Lane{&role.column});
      lane.name = role.column ? role.column->name() : role.files[0].string();
      for (const fs::path& file : role.files) lane.pieces.push_back(&part.pieces.at(file));
    }
  }
  return lanes;
}

// All files of some role must be able to tell which rows are selected.
void check_can_select(const std::vector<Lane>& lanes, const Definition& selection) {
  std::string fault;
  for (const Lane& lane : lanes) {
    const auto cannot = [](const Piece* piece) { return piece->faults.empty() || !piece->faults.back().empty(); };
    const auto unable = std::ranges::find_if(lane.pieces, cannot);
    if (unable == lane.pieces.end() && !lane.pieces.empty()) return;
    if (fault.empty() && unable != lane.pieces.end() && !(*unable)->faults.empty()) fault = (*unable)->faults.back();
  }
  refuse("{}", fault.empty() ? fault_in(selection, lanes[0].name + " has no named columns or arrays") : fault);
}

// A row that is unselected counts as that, whatever its gaps.
std::vector<Fate> joint_fates(const std::vector<Lane>& lanes) {
  std::vector<Fate> fates(lanes[0].rows(), Fate::kept);
  for (const Lane& lane : lanes) {
    if (lane.rows() != std::ssize(fates)) {
      refuse("{} has {} examples, but {} has {}; a set's files must match row for row", lanes[0].name, fates.size(),
             lane.name, lane.rows());
    }
    auto joint = fates.begin() + lane.first_file_row();
    for (const Piece* piece : lane.pieces) {
      std::ranges::transform(piece->fates, std::span(joint, fates.end()), joint, [](Fate own, Fate known) {
        return own == Fate::kept || known == Fate::unselected ? known : own;
      });
      joint += piece->rows();
    }
  }
  return fates;
}

void impose(std::span<const Fate> fates, Piece& piece, bool keeps_unselected) {
  if (piece.fates.empty()) piece.fates.resize(fates.size(), Fate::kept);
  std::vector<int> kept = rows_present(fates, keeps_unselected);
  // A table's parser has left out its own.
  if (piece.examples() < std::ssize(fates)) {
    const std::vector<int> present = rows_present(piece.fates, keeps_unselected);
    for (int& row : kept) row = static_cast<int>(std::ranges::lower_bound(present, row) - present.begin());
  }
  piece.fates.assign(fates.begin(), fates.end());
  if (std::ssize(kept) < piece.examples()) piece.narrow(kept);
}

// Returns the fates of the source's rows, or nothing if all are kept.
std::vector<Fate> keep_in_step(const std::vector<Lane>& lanes, bool keeps_unselected) {
  const auto leaves_out = [](const Piece* piece) {
    return std::ranges::count(piece->fates, Fate::kept) < std::ssize(piece->fates);
  };
  if (std::ranges::none_of(lanes, [&](const Lane& lane) { return std::ranges::any_of(lane.pieces, leaves_out); }))
    return {};
  std::vector<Fate> fates = joint_fates(lanes);
  std::set<const Piece*> done;
  for (const Lane& lane : lanes) {
    std::span<const Fate> rest = std::span(fates).subspan(lane.first_file_row());
    if (*lane.column) {
      const std::vector<int> kept = rows_present(std::span(fates).first(lane.first_file_row()), keeps_unselected);
      *lane.column = kept.empty() ? nullptr : select({.input = *lane.column}, kept).input;
    }
    for (Piece* piece : lane.pieces) {
      if (done.insert(piece).second) impose(rest.first(piece->rows()), *piece, keeps_unselected);
      rest = rest.subspan(piece->rows());
    }
  }
  return fates;
}

}  // namespace

Source with_files_listed(Source source, bool has_input) {
  if (source.fold.files.empty() && !source.fold.names.empty()) source.fold.files = source.input.files;
  for (const auto member : kRoles) {
    Role& role = source.*member;
    if (role.files.empty() && !role.column && (role || (has_input && member == &Source::input)))
      role.files = source.files;
    for (const fs::path& pattern : std::exchange(role.files, {}))
      std::ranges::copy(matches_of(pattern), std::back_inserter(role.files));
  }
  if (has_input && source.input.files.empty() && !source.input.column)
    refuse("a set needs a file or a column as its input");
  if (source.label && source.target) refuse("give either a target or a label, not both");
  return source;
}

SourceByFile::SourceByFile(Source source) : brief_(std::move(source)) {
  brief_.files.resize(std::min<size_t>(brief_.files.size(), 1));
  for (size_t role = 0; role < kRoles.size(); ++role) {
    Paths& files = (brief_.*kRoles[role]).files;
    files_[role] = {files.begin(), files.end()};
    files.resize(std::min<size_t>(files.size(), 1));
  }
}

bool SourceByFile::has_files() const {
  return std::ranges::any_of(files_, [](const auto& files) { return !files.empty(); });
}

bool SourceByFile::reads(const fs::path& file) const {
  return std::ranges::any_of(files_, [&](const auto& files) { return files.contains(file); });
}

Source SourceByFile::operator[](const fs::path& file) const {
  Source source = brief_;
  for (size_t role = 0; role < kRoles.size(); ++role) {
    if (files_[role].contains(file)) (source.*kRoles[role]).files = {file};
  }
  return source;
}

bool open_parts(std::span<OpenPart> parts, const ReadOptions& options, HostStore& store, Opening& opening) {
  if (std::ranges::any_of(parts, has_image_files)) {
    if (options.selection) refuse("{}", fault_in(*options.selection, "this is for tables and arrays, not image files"));
    if (options.window) refuse("data.window is for tables, not image files; remove that key");
    return true;
  }
  open_files(parts, options, store, opening);
  const std::vector<Lane> lanes = lanes_of(parts);
  if (options.selection && !options.keeps_all_rows) check_can_select(lanes, *options.selection);
  const int rows_in_memory = lanes[0].first_file_row();
  std::vector<Fate> fates = keep_in_step(lanes, options.keeps_all_rows);
  const bool has_rows = fates.empty() || !rows_present(fates, options.keeps_all_rows).empty();
  fates.resize(rows_in_memory, Fate::kept);
  if (rows_in_memory > 0) opening.first_input.push_back({.fates = fates});
  for (const Piece* piece : lanes[0].pieces) opening.first_input.push_back(*piece);
  return has_rows;
}

}  // namespace lockstep
