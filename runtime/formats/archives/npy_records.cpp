// A .npy file of records, whose fields are the columns of a table.
#include "runtime/formats/archives/archive.hpp"

namespace lockstep {
namespace {

class NpyRecords : public Archive {
 public:
  explicit NpyRecords(Array records)
      : Archive(records.name, list(records.header), false), records_(std::move(records)) {}

 private:
  static std::vector<ArchiveEntry> list(const ArrayHeader& header) {
    std::vector<ArchiveEntry> entries;
    for (const Field& field : header.fields)
      entries.emplace_back(ArchiveEntry::of("", header.shape, field)).is_column = true;
    return entries;
  }

  Array open_records(const ArchiveEntry& /*first*/, std::vector<Field>& /*fields*/) const override { return records_; }

  Array records_;
};

}  // namespace

std::unique_ptr<Archive> open_records(const std::filesystem::path& path) {
  return std::make_unique<NpyRecords>(Array::of_file_or_records(path));
}

}  // namespace lockstep
