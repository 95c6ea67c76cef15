#pragma once

#include <cstdint>
#include <filesystem>
#include <memory>
#include <span>
#include <string_view>

#include "kernels/core/files.hpp"

namespace lockstep {

constexpr int kLongestImageSide = 65'500;
constexpr int64_t kMostImagePixels = 128'000'000;
constexpr size_t kLargestImageFile = size_t{1} << 30U;

struct PixelBox {
  int top, left, height, width;
};

// Part of an image, at four bytes a pixel: red, green, blue and one that means nothing.
struct Pixels {
  static constexpr size_t kBytes = 4;

  explicit Pixels(const PixelBox& part)
      : box(part), bytes(std::make_unique_for_overwrite<uint8_t[]>(kBytes * part.height * part.width)) {}
  uint8_t* at(int row, int col) const { return &bytes[kBytes * ((row - box.top) * box.width + col - box.left)]; }

  PixelBox box;
  std::unique_ptr<uint8_t[]> bytes;
};

// A JPEG or PNG file whose header has been read. Whatever is wrong with it is refused, with its name.
class ImageFile {
 public:
  // The content tells the format, whatever the name says.
  static std::unique_ptr<ImageFile> open(const std::filesystem::path& path);
  static bool is_named_like_one(const std::filesystem::path& path);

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

  // The largest power of two by which decode() can shrink both sides.
  virtual int most_shrink() const { return 1; }
  // At least the `wanted` part of the shrunken image. It can be called once.
  virtual Pixels decode(const PixelBox& wanted, int shrink) = 0;
  // Whether the last bytes are the format's end mark. If not, the file is cut short, or something was appended.
  bool ends_well() const;

  [[noreturn]] void broken(std::string_view problem) const;

 protected:
  ImageFile(std::filesystem::path path, File file, std::string_view end_mark);

  std::FILE* file() const { return file_.get(); }
  size_t file_bytes() const { return file_bytes_; }
  void set_size(int64_t height, int64_t width);
  // Takes the orientation. Data that makes no sense leaves the image as it is stored.
  void read_exif(std::span<const uint8_t> tiff);

 private:
  std::filesystem::path path_;
  File file_;
  std::string_view end_mark_;
  size_t file_bytes_;
  int height_ = 0, width_ = 0, orientation_ = 1;
};

std::unique_ptr<ImageFile> open_jpeg(const std::filesystem::path& path, File file);
std::unique_ptr<ImageFile> open_png(const std::filesystem::path& path, File file);

}  // namespace lockstep
