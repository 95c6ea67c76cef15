#include "runtime/formats/images/image_file.hpp"

#include <unistd.h>

#include <algorithm>
#include <cctype>
#include <initializer_list>

#include "kernels/core/error.hpp"
#include "kernels/core/spec.hpp"
#include "kernels/system/read_errors.hpp"
#include "runtime/formats/words/names.hpp"

namespace lockstep {
namespace {

using namespace std::string_view_literals;

constexpr size_t kMagicBytes = 18;

std::string read_at(std::FILE* file, const std::filesystem::path& path, size_t offset, size_t most) {
  std::string bytes(most, '\0');
  const ssize_t count = pread(fileno(file), bytes.data(), most, static_cast<off_t>(offset));
  if (count < 0) cannot_read(path);
  bytes.resize(count);
  return bytes;
}

using Opener = std::unique_ptr<ImageFile> (*)(const std::filesystem::path&, File);

// Null if no format starts with those bytes.
Opener opener_for(std::string start) {
  start.resize(kMagicBytes, '?');
  const auto has = [&](std::string_view magic, size_t at = 0) { return start.compare(at, magic.size(), magic) == 0; };
  if (has("\xff\xd8")) return open_jpeg;
  if (has("\x89PNG")) return open_png;
  if (has("II*\0"sv) || has("MM\0*"sv) || has("II+\0"sv) || has("MM\0+"sv)) return open_tiff;
  if (has("RIFF") && has("WEBP", 8)) return open_webp;
  const bool is_netpbm = (has("P5") || has("P6")) && std::isspace(static_cast<unsigned char>(start[2])) != 0;
  return (has("BM") && has("\0\0\0"sv, 15)) || has("GIF8") || is_netpbm ? open_bitmap : nullptr;
}

bool has_extension(const std::filesystem::path& path, std::initializer_list<std::string_view> known) {
  const std::string extension = path.extension().string();
  return std::ranges::any_of(known, [&](std::string_view one) { return is_same_name(extension, one); });
}

}  // namespace

std::unique_ptr<ImageFile> ImageFile::open(const std::filesystem::path& path) {
  File file = open_to_read(path);
  const std::string start = read_at(file.get(), path, 0, kMagicBytes);
  if (const Opener opener = opener_for(start)) return opener(path, std::move(file));
  if (start.empty()) refuse("{} is empty; replace it or remove it", path.string());
  refuse("{} is no {} image; convert it, replace it or remove it", path.string(), kFormats);
}

bool ImageFile::starts_like_one(const std::filesystem::path& path) {
  return type_of_file(path) == std::filesystem::file_type::regular &&
         opener_for(read_at(open_to_read(path).get(), path, 0, kMagicBytes)) != nullptr;
}

bool ImageFile::is_named_like_one(const std::filesystem::path& path) {
  return is_named_like_jpeg(path) ||
         has_extension(path, {".png", ".tif", ".tiff", ".webp", ".bmp", ".dib", ".gif", ".ppm", ".pgm", ".pnm"}) ||
         has_extension(path, {".avif", ".dcm", ".exr", ".heic", ".heif", ".j2k", ".jp2", ".jxl", ".pbm", ".tga"});
}

bool ImageFile::is_named_like_jpeg(const std::filesystem::path& path) {
  return has_extension(path, {".jpg", ".jpeg", ".jpe", ".jfif"});
}

ImageFile::ImageFile(std::filesystem::path path, File file)
    : path_(std::move(path)), file_(std::move(file)), file_bytes_(std::filesystem::file_size(path_)) {
  if (file_bytes_ > kLargestImageFile)
    refuse("{} is past the limit of {} for an image", path_.string(), bytes_to_text(kLargestImageFile));
}

DeepPixels ImageFile::decode_deep() { fail("{} has no 16-bit levels", path_.string()); }

std::string ImageFile::bytes_at(size_t offset, size_t most) const { return read_at(file(), path_, offset, most); }

bool ImageFile::ends_with(std::string_view mark) const {
  return bytes_at(file_bytes_ - mark.size(), mark.size()) == mark;
}

void ImageFile::unsuited(std::string_view content, std::string_view advice) const {
  refuse("the image {} holds {}; {}", path_.string(), content, advice);
}

void ImageFile::broken(std::string_view problem) const {
  if (std::ferror(file()) != 0) cannot_read(path_, is_transient(errno) ? errno : EIO);
  refuse("the image {} is broken ({}); replace it with a sound one, and run the same command again", path_.string(),
         problem);
}

void ImageFile::set_size(int64_t height, int64_t width, bool is_deep) {
  if (std::min(height, width) < 1) broken("it has no pixels");
  if (std::max(height, width) > kLongestImageSide || height * width > kMostImagePixels) {
    refuse("{} has {} x {} pixels, past the limit of {} a side and {} million in all; scale it down", path_.string(),
           height, width, kLongestImageSide, kMostImagePixels / 1'000'000);
  }
  height_ = static_cast<int>(height);
  width_ = static_cast<int>(width);
  is_deep_ = is_deep;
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
