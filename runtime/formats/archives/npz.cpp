#include <minizip/unzip.h>

#include <array>
#include <cerrno>
#include <utility>

#include "kernels/core/error.hpp"
#include "kernels/system/read_errors.hpp"
#include "runtime/formats/archives/archive.hpp"

namespace lockstep {
namespace {

constexpr std::string_view kExtension = ".npy";

// The members of a zip file that are .npy files.
class Members {
 public:
  explicit Members(const std::filesystem::path& path) : stamp_(path), zip_(nullptr, unzClose) {
    errno = 0;
    zip_.reset(unzOpen64(path.c_str()));
    check(zip_ != nullptr);
    int status = unzGoToFirstFile(zip_.get());
    for (; status == UNZ_OK; status = unzGoToNextFile(zip_.get())) {
      std::array<char, 1024> name{};
      check(unzGetCurrentFileInfo64(zip_.get(), nullptr, name.data(), name.size() - 1, nullptr, 0, nullptr, 0) ==
            UNZ_OK);
      const std::string_view member = name.data();
      if (!member.ends_with(kExtension)) continue;
      keys_.emplace_back(member.substr(0, member.size() - kExtension.size()));
      check(unzGetFilePos64(zip_.get(), &places_[keys_.back()]) == UNZ_OK);
    }
    check(status == UNZ_END_OF_LIST_OF_FILE);
  }

  const std::vector<std::string>& keys() const { return keys_; }

  // Leaves the member open at its data.
  ArrayHeader read_header(const std::string& key, const std::string& name) const {
    errno = 0;
    check(unzGoToFilePos64(zip_.get(), &places_.at(key)) == UNZ_OK && unzOpenCurrentFile(zip_.get()) == UNZ_OK);
    const auto take = [&](size_t count) {
      std::string bytes(count, '\0');
      if (fill(bytes.data(), count) < count) refuse("{} is truncated within its header", name);
      return bytes;
    };
    if (take(4) != "\x93NUM") refuse("{} is not a .npy array; save the file with numpy.savez", name);
    return read_npy_header(take, name);
  }

  void read_data(const HostStore::Append& append) const {
    constexpr size_t kBufferBytes = size_t{1} << 20U;
    const auto buffer = std::make_unique_for_overwrite<std::byte[]>(kBufferBytes);
    while (const size_t count = fill(buffer.get(), kBufferBytes)) append({buffer.get(), count});
    check(unzCloseCurrentFile(zip_.get()) == UNZ_OK);  // which compares the checksum
    stamp_.check_unwritten();
  }

 private:
  size_t fill(void* to, size_t count) const {
    const int got = unzReadCurrentFile(zip_.get(), to, count);
    check(got >= 0);
    return got;
  }

  void check(bool succeeded) const {
    if (succeeded) return;
    fail_if_transient(stamp_.path());
    stamp_.check_unwritten();
    refuse("{} is damaged, truncated or not a .npz file; copy it again, or save it with numpy.savez",
           stamp_.path().string());
  }

  FileStamp stamp_;
  std::unique_ptr<void, int (*)(unzFile)> zip_;
  std::vector<std::string> keys_;
  std::map<std::string, unz64_file_pos> places_;
};

// A member that cannot be read matters only if it is used.
std::vector<ArchiveEntry> list_arrays(const Members& members) {
  std::vector<ArchiveEntry> entries;
  for (const std::string& key : members.keys()) {
    try {
      const ArrayHeader header = members.read_header(key, "it");
      const Field whole{.encoding = header.encoding, .may_be_pixels = header.holds_pixels};
      for (const Field& field : header.fields.empty() ? std::vector{whole} : header.fields)
        entries.push_back(ArchiveEntry::of(key, header.shape, field));
    } catch (const InputError& error) {
      entries.push_back({key, ArchiveEntry::Use::broken, fmt::format("cannot be read: {}", error.what())});
    }
  }
  return entries;
}

class Npz : public Archive {
 public:
  Npz(const std::filesystem::path& path, Members members, HostStore& store, bool is_format_1)
      : Archive(path, list_arrays(members), is_format_1), members_(std::move(members)), store_(store) {}

 private:
  Array open_records(const ArchiveEntry& first, std::vector<Field>& /*fields*/) const override {
    const std::string name = name_of(first.records);
    const ArrayHeader header = members_.read_header(first.records, name);
    const auto blob = store_.fetch(name, name, [&](const HostStore::Append& append) { members_.read_data(append); });
    if (header.data_bytes() != blob.bytes)
      refuse("{} is damaged: its size does not match its shape {}", name, to_text(header.shape));
    return {name, header, blob.data, static_cast<size_t>(header.encoding.bytes)};
  }

  Members members_;
  HostStore& store_;
};

}  // namespace

std::unique_ptr<Archive> open_npz(const std::filesystem::path& path, HostStore& store, bool is_format_1) {
  return std::make_unique<Npz>(path, Members(path), store, is_format_1);
}

}  // namespace lockstep
