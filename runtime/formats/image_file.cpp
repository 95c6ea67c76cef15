#include "runtime/formats/image_file.hpp"

#include <unistd.h>

#include <algorithm>
#include <array>
#include <cerrno>
#include <cstring>

#include "kernels/core/error.hpp"
#include "kernels/core/read_errors.hpp"
#include "kernels/core/spec.hpp"
#include "runtime/formats/names.hpp"

namespace lockstep {
namespace {

// Leaves the stream where it is.
std::string bytes_at(std::FILE* file, const std::filesystem::path& path, size_t offset, size_t most) {
  std::string bytes(most, '\0');
  const ssize_t count = pread(fileno(file), bytes.data(), most, static_cast<off_t>(offset));
  if (count < 0) cannot_read(path);
  bytes.resize(count);
  return bytes;
}

}  // namespace

std::unique_ptr<ImageFile> ImageFile::open(const std::filesystem::path& path) {
  File file = open_to_read(path);
  const std::string start = bytes_at(file.get(), path, 0, 4);
  if (start.starts_with("\xff\xd8")) return open_jpeg(path, std::move(file));
  if (start == "\x89PNG") return open_png(path, std::move(file));
  refuse("{} is {}; replace it or remove it", path.string(),
         start.empty() ? "empty" : "neither a JPEG nor a PNG image");
}

bool ImageFile::is_named_like_one(const std::filesystem::path& path) {
  const std::string extension = path.extension().string();
  return std::ranges::any_of(std::array{".jpg", ".jpeg", ".jpe", ".jfif", ".png"},
                             [&](const char* known) { return is_same_name(extension, known); });
}

ImageFile::ImageFile(std::filesystem::path path, File file, std::string_view end_mark)
    : path_(std::move(path)),
      file_(std::move(file)),
      end_mark_(end_mark),
      file_bytes_(std::filesystem::file_size(path_)) {
  if (file_bytes_ > kLargestImageFile)
    refuse("{} is past the limit of {} for an image", path_.string(), bytes_to_text(kLargestImageFile));
}

bool ImageFile::ends_well() const {
  return bytes_at(file(), path_, file_bytes_ - end_mark_.size(), end_mark_.size()) == end_mark_;
}

void ImageFile::broken(std::string_view problem) const {
  if (std::ferror(file()) != 0) cannot_read(path_, is_transient(errno) ? errno : EIO);
  refuse("the image {} is broken ({}); replace it with a sound one, and run the same command again", path_.string(),
         problem);
}

void ImageFile::set_size(int64_t height, int64_t width) {
  if (std::max(height, width) > kLongestImageSide || height * width > kMostImagePixels) {
    refuse("{} has {} x {} pixels, past the limit of {} a side and {} million in all; scale it down", path_.string(),
           height, width, kLongestImageSide, kMostImagePixels / 1'000'000);
  }
  height_ = static_cast<int>(height);
  width_ = static_cast<int>(width);
}

// TIFF's layout: the byte order, at byte 4 the place of a directory, and there a count and entries of 12 bytes.
void ImageFile::read_exif(std::span<const uint8_t> tiff) {
  constexpr size_t kOrientationTag = 0x112;
  const auto number = [&](size_t at, size_t bytes) {
    size_t value = 0;
    for (size_t i = 0; i < bytes && at + bytes <= tiff.size(); ++i)
      value = value << 8U | tiff[at + (tiff[0] == 'M' ? i : bytes - 1 - i)];
    return value;
  };
  const size_t directory = number(4, 4);
  for (size_t i = 0; i < number(directory, 2); ++i) {
    const size_t entry = directory + 2 + 12 * i;
    if (number(entry, 2) == kOrientationTag) orientation_ = static_cast<int>(number(entry + 8, 2));
  }
}

}  // namespace lockstep
