// JPEG, by libjpeg-turbo. Its callbacks must not return from an error, and throw through it.
#include "runtime/formats/images/image_file.hpp"

// clang-format off: they need <cstdio> first, and this order
#include <jerror.h>
#include <jpeglib.h>
// clang-format on

#include <algorithm>
#include <array>
#include <cstring>

namespace lockstep {
namespace {

constexpr int kMostScans = 500;  // of a progressive file, which has about ten; each is a pass over the whole image
constexpr int kExifMarker = JPEG_APP0 + 1;

struct Decompressor : jpeg_decompress_struct {
  Decompressor() : jpeg_decompress_struct{} {}
  Decompressor(const Decompressor&) = delete;
  Decompressor& operator=(const Decompressor&) = delete;
  ~Decompressor() { jpeg_destroy_decompress(this); }
};

// Files hold 255 less the ink, as Adobe's programs write them.
void inks_to_colours(uint8_t* pixel, int count) {
  for (; count > 0; --count, pixel += Pixels::kLevels) {
    for (int i = 0; i < 3; ++i) pixel[i] = static_cast<uint8_t>((pixel[i] * pixel[3] + 127) / 255);
  }
}

class Jpeg : public ImageFile {
 public:
  Jpeg(const std::filesystem::path& path, File opened) : ImageFile(path, std::move(opened)) {
    jpeg_.err = jpeg_std_error(&errors_);
    errors_.error_exit = on_error;
    errors_.emit_message = on_message;
    jpeg_.client_data = this;
    jpeg_create_decompress(&jpeg_);
    jpeg_.progress = &progress_;
    jpeg_stdio_src(&jpeg_, file());
    jpeg_save_markers(&jpeg_, kExifMarker, 0xffff);
    jpeg_read_header(&jpeg_, TRUE);
    set_size(jpeg_.image_height, jpeg_.image_width);
    for (auto* marker = jpeg_.marker_list; marker != nullptr; marker = marker->next) {
      if (marker->data_length > 6 && std::memcmp(marker->data, "Exif\0", 6) == 0)
        read_exif({marker->data + 6, marker->data_length - 6});
    }
  }

  int most_shrink() const override { return 8; }
  bool ends_well() const override { return ends_with("\xff\xd9"); }

  Pixels decode(const PixelBox& wanted, int shrink) override {
    read_rest();
    const bool has_inks = jpeg_.num_components == 4;
    jpeg_.out_color_space = has_inks ? JCS_CMYK : JCS_EXT_RGBX;
    jpeg_.scale_denom = shrink;
    jpeg_start_decompress(&jpeg_);
    // Colour is stored more coarsely, and is only right where its neighbours are decoded too.
    constexpr int kMargin = 4;
    JDIMENSION left = std::max(wanted.left - kMargin, 0);
    JDIMENSION width = std::min<JDIMENSION>(wanted.left + wanted.width + kMargin, jpeg_.output_width) - left;
    jpeg_crop_scanline(&jpeg_, &left, &width);
    if (wanted.top > 0) jpeg_skip_scanlines(&jpeg_, wanted.top);
    Pixels pixels({wanted.top, static_cast<int>(left), wanted.height, static_cast<int>(width)});
    for (int row = wanted.top; row < wanted.top + wanted.height; ++row) {
      uint8_t* line = pixels.at(row, pixels.box.left);
      if (jpeg_read_scanlines(&jpeg_, &line, 1) != 1) broken("it has too few rows");
      if (has_inks) inks_to_colours(line, pixels.box.width);
    }
    return pixels;
  }

 private:
  static const Jpeg& owner(j_common_ptr jpeg) { return *static_cast<const Jpeg*>(jpeg->client_data); }

  [[noreturn]] static void on_error(j_common_ptr jpeg) {
    std::array<char, JMSG_LENGTH_MAX> text{};
    jpeg->err->format_message(jpeg, text.data());
    owner(jpeg).broken(text.data());
  }

  // After these warnings the library would make pixels up. The others, such as for stray bytes, do no harm.
  static void on_message(j_common_ptr jpeg, int /*level*/) {
    const int code = jpeg->err->msg_code;
    if (code == JWRN_JPEG_EOF || code == JWRN_HIT_MARKER || code == JWRN_HUFF_BAD_CODE || code == JWRN_MUST_RESYNC)
      on_error(jpeg);
  }

  static void on_progress(j_common_ptr jpeg) {
    if (owner(jpeg).jpeg_.input_scan_number > kMostScans) owner(jpeg).broken("it is past the limit of 500 scans");
  }

  // The header came in small reads. The library's fast decoder needs far more bytes at hand than those give it.
  void read_rest() {
    jpeg_source_mgr& source = *jpeg_.src;
    rest_ = std::make_unique_for_overwrite<uint8_t[]>(source.bytes_in_buffer + file_bytes());
    std::memcpy(rest_.get(), source.next_input_byte, source.bytes_in_buffer);
    source.next_input_byte = rest_.get();
    source.bytes_in_buffer += std::fread(&rest_[source.bytes_in_buffer], 1, file_bytes(), file());
    if (std::ferror(file()) != 0) broken(std::strerror(errno));
  }

  jpeg_error_mgr errors_{};
  jpeg_progress_mgr progress_{on_progress, 0, 0, 0, 0};
  std::unique_ptr<uint8_t[]> rest_;
  Decompressor jpeg_;
};

}  // namespace

std::unique_ptr<ImageFile> open_jpeg(const std::filesystem::path& path, File file) {
  return std::make_unique<Jpeg>(path, std::move(file));
}

}  // namespace lockstep
