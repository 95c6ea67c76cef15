// BMP, GIF, PPM and PGM, by stb_image. Of an animation, the first frame is the image.
#include <boost/endian/conversion.hpp>
#include <stb_image.h>

#include <algorithm>
#include <cstdlib>

#include "runtime/formats/images/image_file.hpp"

namespace lockstep {
namespace {

// The library goes on past the end of a file, and makes pixels up. This notices it.
struct Stream {
  static int read(void* user, char* out, int wanted) {
    Stream& stream = *static_cast<Stream*>(user);
    const auto count = static_cast<int>(std::fread(out, 1, wanted, stream.file));
    if (stream.buffer == nullptr) stream.buffer = out;
    stream.has_run_out |= count < (out == stream.buffer ? 1 : wanted);
    return count;
  }
  static void skip(void* user, int count) { std::fseek(static_cast<Stream*>(user)->file, count, SEEK_CUR); }
  static int is_at_end(void* user) { return std::feof(static_cast<Stream*>(user)->file); }

  std::FILE* file;
  const char* buffer = nullptr;  // the library's own, into which it reads ahead
  bool has_run_out = false;
};

class Bitmap : public ImageFile {
 public:
  Bitmap(const std::filesystem::path& path, File opened) : ImageFile(path, std::move(opened)) {
    int width = 0;
    int height = 0;  // negative if the top row comes first
    const bool is_known = stbi_info_from_file(file(), &width, &height, nullptr) != 0;
    if (std::ferror(file()) != 0) broken("it cannot be read");
    if (!is_known) unsuited("a damaged header, or a rare kind of pixels such as run-length codes", "convert it to PNG");
    if (stbi_is_16_bit_from_file(file()) != 0) unsuited("16-bit levels", "convert it to PNG or TIFF, which keep them");
    set_size(std::abs(int64_t{height}), width);
  }

  // Only a BMP file says how long it is.
  bool ends_well() const override {
    const std::string start = bytes_at(0, 6);
    return start.starts_with("BM") &&
           boost::endian::load_little_u32(reinterpret_cast<const uint8_t*>(&start[2])) == file_bytes();
  }

  Pixels decode(const PixelBox& /*wanted*/, int /*shrink*/) override {
    constexpr stbi_io_callbacks kCallbacks{Stream::read, Stream::skip, Stream::is_at_end};
    Stream stream{file()};
    PixelBox box{};
    const std::unique_ptr<uint8_t, void (*)(void*)> decoded(
        stbi_load_from_callbacks(&kCallbacks, &stream, &box.width, &box.height, nullptr, Pixels::kLevels),
        stbi_image_free);
    if (stream.has_run_out) broken("it is cut short");
    if (!decoded || box.height != height() || box.width != width()) broken("stb_image cannot decode it");
    Pixels pixels(box);
    std::copy_n(decoded.get(), Pixels::kLevels * height() * width(), pixels.at(0, 0));
    return pixels;
  }
};

}  // namespace

std::unique_ptr<ImageFile> open_bitmap(const std::filesystem::path& path, File file) {
  return std::make_unique<Bitmap>(path, std::move(file));
}

}  // namespace lockstep
