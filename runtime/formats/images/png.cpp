// PNG, by libpng. Its callback must not return from an error, and throws through it.
#include <png.h>

#include <bit>
#include <vector>

#include "kernels/core/error.hpp"
#include "runtime/formats/images/image_file.hpp"

namespace lockstep {
namespace {

struct Reader {
  Reader() = default;
  Reader(const Reader&) = delete;
  Reader& operator=(const Reader&) = delete;
  ~Reader() { png_destroy_read_struct(&png, &info, nullptr); }

  png_structp png = nullptr;
  png_infop info = nullptr;
};

class Png : public ImageFile, Reader {
 public:
  Png(const std::filesystem::path& path, File opened) : ImageFile(path, std::move(opened)) {
    png = png_create_read_struct(PNG_LIBPNG_VER_STRING, this, on_error, [](png_structp, png_const_charp) {});
    info = png_create_info_struct(png);
    if (info == nullptr) fail("libpng cannot start");
    png_init_io(png, file());
    png_read_info(png, info);
    set_size(png_get_image_height(png, info), png_get_image_width(png, info), png_get_bit_depth(png, info) == 16);
    png_uint_32 bytes = 0;
    png_bytep exif = nullptr;
    if (png_get_eXIf_1(png, info, &bytes, &exif) != 0) read_exif({exif, bytes});
  }

  bool ends_well() const override { return ends_with("IEND\xae\x42\x60\x82"); }

  Pixels decode(const PixelBox& /*wanted*/, int /*shrink*/) override {
    png_set_scale_16(png);
    return read_pixels<uint8_t>();
  }

  DeepPixels decode_deep() override {
    if (std::endian::native == std::endian::little) png_set_swap(png);
    return read_pixels<uint16_t>();
  }

  std::vector<uint8_t> decode_indices() override {
    if (png_get_color_type(png, info) != PNG_COLOR_TYPE_PALETTE && png_get_bit_depth(png, info) >= 8) return {};
    png_set_packing(png);
    std::vector<uint8_t> indices(static_cast<size_t>(height()) * width());
    read_rows(indices.data(), width());
    return indices;
  }

 private:
  void read_rows(png_bytep first, size_t row_bytes) {
    png_set_interlace_handling(png);
    png_read_update_info(png, info);
    if (png_get_rowbytes(png, info) != row_bytes) broken("its pixels are of an unknown kind");
    std::vector<png_bytep> rows(height());
    for (size_t row = 0; row < rows.size(); ++row) rows[row] = first + row * row_bytes;
    png_read_image(png, rows.data());
  }

  // Alpha lands in the level that means nothing.
  template <class Level>
  PixelsOf<Level> read_pixels() {
    png_set_expand(png);
    png_set_gray_to_rgb(png);
    png_set_filler(png, 0, PNG_FILLER_AFTER);
    PixelsOf<Level> pixels({0, 0, height(), width()});
    read_rows(reinterpret_cast<png_bytep>(pixels.at(0, 0)), sizeof(Level) * Pixels::kLevels * width());
    return pixels;
  }

  [[noreturn]] static void on_error(png_structp failed, png_const_charp problem) {
    const Png& image = *static_cast<const Png*>(png_get_error_ptr(failed));
    image.broken(std::feof(image.file()) != 0 ? "it is cut short" : problem);
  }
};

}  // namespace

std::unique_ptr<ImageFile> open_png(const std::filesystem::path& path, File file) {
  return std::make_unique<Png>(path, std::move(file));
}

}  // namespace lockstep
