#pragma once

#include <cstdint>
#include <filesystem>
#include <memory>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "kernels/system/files.hpp"

namespace lockstep {

constexpr int kLongestImageSide = 65'500;
constexpr int64_t kMostImagePixels = 128'000'000;
constexpr size_t kLargestImageFile = size_t{1} << 30U;

struct PixelBox {
  int top, left, height, width;
};

// Part of an image, at four levels a pixel: red, green, blue and one that means nothing.
template <class Level>
struct PixelsOf {
  static constexpr size_t kLevels = 4;

  explicit PixelsOf(const PixelBox& part)
      : box(part), levels(std::make_unique_for_overwrite<Level[]>(kLevels * part.height * part.width)) {}
  Level* at(int row, int col) const { return &levels[kLevels * ((row - box.top) * box.width + col - box.left)]; }

  PixelBox box;
  std::unique_ptr<Level[]> levels;
};
using Pixels = PixelsOf<uint8_t>;
using DeepPixels = PixelsOf<uint16_t>;

// An image file whose header has been read. Whatever is wrong with it is refused, with its name.
class ImageFile {
 public:
  static constexpr const char* kFormats = "JPEG, PNG, TIFF, WebP, BMP, GIF, PPM or PGM";

  // The content tells the format, whatever the name says.
  static std::unique_ptr<ImageFile> open(const std::filesystem::path& path);
  static bool starts_like_one(const std::filesystem::path& path);
  // Also true for the names of some formats that open() refuses, so that no such image is passed over.
  static bool is_named_like_one(const std::filesystem::path& path);
  static bool is_named_like_jpeg(const std::filesystem::path& path);

  ImageFile(const ImageFile&) = delete;
  ImageFile& operator=(const ImageFile&) = delete;
  virtual ~ImageFile() = default;

  // As stored.
  int height() const { return height_; }
  int width() const { return width_; }
  // How EXIF says that it is shown: the stored rows and columns are reversed first, and then swap.
  bool reverses_rows() const {
    return orientation_ == 3 || orientation_ == 4 || orientation_ == 6 || orientation_ == 7;
  }
  bool reverses_cols() const {
    return orientation_ == 2 || orientation_ == 3 || orientation_ == 7 || orientation_ == 8;
  }
  bool is_transposed() const { return orientation_ >= 5 && orientation_ <= 8; }

  // Whether it has 16 bits a level.
  bool is_deep() const { return is_deep_; }

  // The largest power of two by which decode() can shrink both sides.
  virtual int most_shrink() const { return 1; }
  // At least the `wanted` part of the shrunken image, rounded to 8 bits. An image can be decoded once.
  virtual Pixels decode(const PixelBox& wanted, int shrink) = 0;
  // All of a deep image.
  virtual DeepPixels decode_deep();
  // Row by row, the numbers that a PNG with a palette, or with fewer than 8 bits, stores for its pixels. Empty for
  // other images, which can then still be decoded.
  virtual std::vector<uint8_t> decode_indices() { return {}; }
  // False if the file may be cut short, which only decoding can settle.
  virtual bool ends_well() const = 0;

  [[noreturn]] void broken(std::string_view problem) const;

 protected:
  ImageFile(std::filesystem::path path, File file);

  std::FILE* file() const { return file_.get(); }
  size_t file_bytes() const { return file_bytes_; }
  // Leaves the stream where it is.
  std::string bytes_at(size_t offset, size_t most) const;
  bool ends_with(std::string_view mark) const;

  void set_size(int64_t height, int64_t width, bool is_deep = false);
  void set_orientation(int orientation) { orientation_ = orientation; }
  // Takes the orientation. Data that makes no sense leaves the image as it is stored.
  void read_exif(std::span<const uint8_t> tiff);
  // For a sound file. `content` follows "holds".
  [[noreturn]] void unsuited(std::string_view content, std::string_view advice) const;

 private:
  std::filesystem::path path_;
  File file_;
  size_t file_bytes_;
  int height_ = 0, width_ = 0, orientation_ = 1;
  bool is_deep_ = false;
};

std::unique_ptr<ImageFile> open_jpeg(const std::filesystem::path& path, File file);
std::unique_ptr<ImageFile> open_png(const std::filesystem::path& path, File file);
std::unique_ptr<ImageFile> open_tiff(const std::filesystem::path& path, File file);
std::unique_ptr<ImageFile> open_webp(const std::filesystem::path& path, File file);
// BMP, GIF, PPM and PGM.
std::unique_ptr<ImageFile> open_bitmap(const std::filesystem::path& path, File file);

}  // namespace lockstep
