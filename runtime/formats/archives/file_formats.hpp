// The formats of files with named arrays that a job can read. A program may add its own before it reads a job.
#pragma once

#include <filesystem>
#include <functional>
#include <memory>
#include <string>
#include <string_view>
#include <vector>

#include "runtime/formats/archives/archive.hpp"

namespace lockstep {

// A file that is being opened.
struct ArchiveSource {
  std::filesystem::path path;
  HostStore& store;  // outlives the archive, but not its arrays
  // For a run of format 1, an HDF5 file has only the plain datasets and fields that hard links lead to, as stored.
  bool is_format_1 = false;
};

struct FileFormat {
  // `start` has the first 32 bytes of the file, after any gzip is undone.
  std::function<bool(const std::filesystem::path& path, std::string_view start)> recognizes;
  std::function<std::unique_ptr<Archive>(const ArchiveSource&)> open;
};

// The first that recognizes a file opens it. The built-in ones are here too.
std::vector<FileFormat>& file_formats();

// An array that a format decodes itself.
struct DecodedArray {
  std::string name;
  Shape shape;          // the number of examples first
  Encoding encoding{};  // float32 by default
  // Appends all values in C order, in pieces of any size.
  std::function<void(const HostStore::Append&)> write{};
};

// Only those `arrays` are decoded that a job uses, once for each host, and onto the disk if memory is short.
std::unique_ptr<Archive> archive_of(const ArchiveSource& source, std::vector<DecodedArray> arrays);

// A file that no format recognizes is a single array, or else a table of text.
enum class FileKind { array, archive, table };
FileKind kind_of_file(const std::filesystem::path& path);

// Refuses one without arrays of numbers.
std::unique_ptr<Archive> open_archive(const std::filesystem::path& path, HostStore& store, bool is_format_1 = false);

}  // namespace lockstep
