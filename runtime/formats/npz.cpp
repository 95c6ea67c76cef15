#include <minizip/unzip.h>

#include <array>

#include "kernels/core/error.hpp"
#include "runtime/formats/archive.hpp"

namespace lockstep {
namespace {

constexpr std::string_view kExtension = ".npy";

class Npz : public Archive {
 public:
  Npz(const std::filesystem::path& path, HostStore& store)
      : Archive(path), store_(store), zip_(unzOpen64(path.c_str()), unzClose) {
    check(zip_ != nullptr);
    int status = unzGoToFirstFile(zip_.get());
    for (; status == UNZ_OK; status = unzGoToNextFile(zip_.get())) {
      std::array<char, 1024> name{};
      check(unzGetCurrentFileInfo64(zip_.get(), nullptr, name.data(), name.size() - 1, nullptr, 0, nullptr, 0) ==
            UNZ_OK);
      const std::string_view member = name.data();
      if (member.ends_with(kExtension)) keys_.emplace_back(member.substr(0, member.size() - kExtension.size()));
    }
    check(status == UNZ_END_OF_LIST_OF_FILE);
    all_keys_ = keys_;
  }

  Array open(const std::string& key) const override {
    const std::string name = fmt::format("{} (array {})", name_, key);
    const HostStore::Blob blob =
        store_.fetch(name, name, [&](const HostStore::Append& append) { unpack(key, append); });
    std::string_view rest(reinterpret_cast<const char*>(blob.data.get()), blob.bytes);
    const auto take = [&](size_t count) {
      if (count > rest.size()) refuse("{} is truncated within its header", name);
      return std::string(std::exchange(rest, rest.substr(count)).substr(0, count));
    };
    if (take(4) != "\x93NUM") refuse("{} is not a .npy array; save the file with numpy.savez", name);
    const ArrayHeader header = read_npy_header(take, name);
    if (header.data_bytes() != rest.size())
      refuse("{} is damaged: its size does not match its shape {}", name, to_text(header.shape));
    return {name,
            header,
            {blob.data, blob.data.get() + blob.bytes - rest.size()},
            static_cast<size_t>(header.encoding.bytes)};
  }

 private:
  void unpack(const std::string& key, const HostStore::Append& append) const {
    check(unzLocateFile(zip_.get(), (key + std::string(kExtension)).c_str(), 1) == UNZ_OK);
    check(unzOpenCurrentFile(zip_.get()) == UNZ_OK);
    std::vector<std::byte> buffer(size_t{1} << 20U);
    int count = 0;
    while ((count = unzReadCurrentFile(zip_.get(), buffer.data(), buffer.size())) > 0)
      append(std::span(buffer).first(count));
    check(count == 0 && unzCloseCurrentFile(zip_.get()) == UNZ_OK);  // which compares the checksum
  }

  void check(bool succeeded) const {
    if (!succeeded)
      refuse("{} is damaged, truncated or not a .npz file; copy it again, or save it with numpy.savez", name_);
  }

  HostStore& store_;
  std::unique_ptr<void, int (*)(unzFile)> zip_;
};

}  // namespace

std::unique_ptr<Archive> open_npz(const std::filesystem::path& path, HostStore& store) {
  return std::make_unique<Npz>(path, store);
}

}  // namespace lockstep
