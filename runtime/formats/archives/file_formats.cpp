#include "runtime/formats/archives/file_formats.hpp"

#include <algorithm>

#include "kernels/core/error.hpp"

namespace lockstep {
namespace {

namespace fs = std::filesystem;
using namespace std::string_view_literals;

constexpr std::string_view kNpyStart = "\x93NUMPY";

std::string start_of(const fs::path& path) { return ByteSource(path).read_some(32); }

fs::path extension_of(const fs::path& path) { return (path.extension() == ".gz" ? path.stem() : path).extension(); }

bool recognizes_npz(const fs::path& path, std::string_view start) {
  return start.starts_with("PK\3\4") || extension_of(path) == ".npz";
}

bool recognizes_hdf5(const fs::path& path, std::string_view start) {
  const fs::path extension = extension_of(path);
  if (start.starts_with("\x89HDF") || extension == ".h5" || extension == ".hdf5") return true;
  // Any bytes may come before an HDF5 file's own. Arrays and tables are spared the library's start.
  return !start.starts_with(kNpyStart) && extension != ".csv" && extension != ".tsv" && is_hdf5(path);
}

bool recognizes_records(const fs::path& path, std::string_view start) {
  if (!start.starts_with(kNpyStart)) return false;
  ByteSource source(path);
  return !read_array_header(source).fields.empty();
}

const FileFormat* format_of(const fs::path& path, std::string_view start) {
  const std::vector<FileFormat>& all = file_formats();
  const auto found =
      std::ranges::find_if(all, [&](const FileFormat& format) { return format.recognizes(path, start); });
  return found == all.end() ? nullptr : &*found;
}

}  // namespace

std::vector<FileFormat>& file_formats() {
  static std::vector<FileFormat> formats{
      {recognizes_npz, [](const ArchiveSource& file) { return open_npz(file.path, file.store, file.is_format_1); }},
      {recognizes_hdf5, [](const ArchiveSource& file) { return open_hdf5(file.path, file.store, file.is_format_1); }},
      {recognizes_records, [](const ArchiveSource& file) { return open_records(file.path); }}};
  return formats;
}

FileKind kind_of_file(const fs::path& path) {
  const std::string start = start_of(path);
  if (format_of(path, start) != nullptr) return FileKind::archive;
  if (start.starts_with("root\0"sv))
    refuse("{} is a ROOT file; save its tree as .npz with uproot, as the manual's page on data shows", path.string());
  if (start.starts_with("MATLAB 5.0 MAT-file"))
    refuse("{} is in an older format of MATLAB's; write it with save(..., '-v7.3')", path.string());
  const bool is_array = start.starts_with(kNpyStart) || start.starts_with("\0\0"sv) || extension_of(path) == ".npy";
  return is_array ? FileKind::array : FileKind::table;
}

std::unique_ptr<Archive> open_archive(const fs::path& path, HostStore& store, bool is_format_1) {
  const FileFormat* format = format_of(path, start_of(path));
  if (format == nullptr) refuse("{} is no file of named arrays, such as .npz or HDF5", path.string());
  auto archive = format->open({path, store, is_format_1});
  if (!archive->keys().empty()) return archive;
  for (const std::string& key : archive->all_keys()) archive->check_readable(key);
  refuse("{} holds no arrays of numbers; if it is a spreadsheet or an archive of tables, give CSV files",
         path.string());
}

}  // namespace lockstep
