// TIFF, by libtiff.
#include <fmt/format.h>
#include <tiffio.h>

#include <algorithm>
#include <array>
#include <cerrno>
#include <limits>
#include <mutex>
#include <vector>

#include "kernels/system/read_errors.hpp"
#include "runtime/formats/images/image_file.hpp"

namespace lockstep {
namespace {

// The library has one handler for all files, and calls it on the thread that met the error.
thread_local std::array<char, 256> last_error;

void keep_error(const char* /*module*/, const char* format, va_list values) {
  std::vsnprintf(last_error.data(), last_error.size(), format, values);
}

constexpr const char* kUseAnArray = "save such images as one array [N, C, H, W] in a .npy or HDF5 file";

class Tiff : public ImageFile {
 public:
  Tiff(const std::filesystem::path& path, File opened) : ImageFile(path, std::move(opened)), name_(path) {
    static std::once_flag once;
    std::call_once(once, [] {
      TIFFSetErrorHandler(keep_error);
      TIFFSetWarningHandler(nullptr);
    });
    last_error = {};
    errno = 0;
    tiff_.reset(TIFFFdOpen(fileno(file()), "TIFF", "rm"));  // not mapped, since a file may shrink
    check(tiff_ != nullptr);
    check_has_one_page();
    const auto bits = field<uint16_t>(TIFFTAG_BITSPERSAMPLE);
    const auto kind = field<uint16_t>(TIFFTAG_PHOTOMETRIC);
    const int colours = kind == PHOTOMETRIC_RGB ? 3 : kind <= PHOTOMETRIC_MINISBLACK ? 1 : 0;
    if (const auto format = field<uint16_t>(TIFFTAG_SAMPLEFORMAT);
        (format != SAMPLEFORMAT_UINT && format != SAMPLEFORMAT_VOID) || bits > 16)
      unsuited("floats, or signed or 32-bit numbers, which have no level for white", kUseAnArray);
    if (colours > 0 && (samples() < colours || samples() > colours + (has_alpha() ? 1 : 0)))
      unsuited(fmt::format("{} channels, which are neither grey nor colour", samples()), kUseAnArray);
    colours_ = bits % 8 == 0 ? colours : 0;
    std::array<char, 1024> obstacle{};  // the size that the library expects
    if (colours_ == 0 && TIFFRGBAImageOK(tiff_.get(), obstacle.data()) == 0)
      unsuited(fmt::format("pixels that libtiff cannot convert ({})", obstacle.data()), "save it with 8 or 16 bits");
    set_size(field<uint32_t>(TIFFTAG_IMAGELENGTH), field<uint32_t>(TIFFTAG_IMAGEWIDTH), colours_ > 0 && bits == 16);
    set_orientation(field<uint16_t>(TIFFTAG_ORIENTATION));
  }

  bool ends_well() const override {
    TIFF* tiff = tiff_.get();
    const uint32_t last = (is_tiled() ? TIFFNumberOfTiles(tiff) : TIFFNumberOfStrips(tiff)) - 1;
    return TIFFGetStrileOffset(tiff, last) + TIFFGetStrileByteCount(tiff, last) <= file_bytes();
  }

  Pixels decode(const PixelBox& /*wanted*/, int /*shrink*/) override {
    if (colours_ > 0 && !is_deep()) return read_levels<uint8_t>();
    Pixels pixels({0, 0, height(), width()});
    if (is_deep()) {
      std::ranges::transform(std::span(decode_deep().at(0, 0), Pixels::kLevels * height() * width()), pixels.at(0, 0),
                             [](int level) { return static_cast<uint8_t>((level + 128) / 257); });
      return pixels;
    }
    errno = 0;
    // Asked for the file's own orientation, it turns nothing.
    check(TIFFReadRGBAImageOriented(tiff_.get(), width(), height(), reinterpret_cast<uint32_t*>(pixels.at(0, 0)),
                                    field<uint16_t>(TIFFTAG_ORIENTATION), 1) != 0);
    return pixels;
  }

  DeepPixels decode_deep() override { return read_levels<uint16_t>(); }

 private:
  template <class Value>
  Value field(uint32_t tag) const {
    Value value = 0;
    TIFFGetFieldDefaulted(tiff_.get(), tag, &value);
    return value;
  }

  int samples() const { return field<uint16_t>(TIFFTAG_SAMPLESPERPIXEL); }
  bool is_tiled() const { return TIFFIsTiled(tiff_.get()) != 0; }

  // Writers leave the fourth sample of a colour image unnamed, but the second of a grey one may be data.
  bool has_alpha() const {
    uint16_t count = 0;
    const uint16_t* kinds = nullptr;
    TIFFGetFieldDefaulted(tiff_.get(), TIFFTAG_EXTRASAMPLES, &count, &kinds);
    return samples() == 4 || (count > 0 && kinds[0] != EXTRASAMPLE_UNSPECIFIED);
  }

  void check(bool has_succeeded) const {
    if (has_succeeded) return;
    fail_if_transient(name_);
    broken(last_error[0] != 0 ? last_error.data() : "libtiff cannot decode it");
  }

  // Thumbnails and masks do not count.
  void check_has_one_page() const {
    if (TIFFLastDirectory(tiff_.get()) != 0) return;
    while (TIFFReadDirectory(tiff_.get()) != 0) {
      if ((field<uint32_t>(TIFFTAG_SUBFILETYPE) & (FILETYPE_REDUCEDIMAGE | FILETYPE_MASK)) == 0)
        unsuited("several pages", fmt::format("give each a file of its own, or {}", kUseAnArray));
    }
    check(TIFFSetDirectory(tiff_.get(), 0) != 0);
  }

  // The library's own conversion would round to 8 bits, and darken the colours by alpha.
  template <class Level>
  PixelsOf<Level> read_levels() const {
    TIFF* tiff = tiff_.get();
    const int64_t rows = std::min<int64_t>(field<uint32_t>(is_tiled() ? TIFFTAG_TILELENGTH : TIFFTAG_ROWSPERSTRIP),
                                           is_tiled() ? kLongestImageSide : height());
    const int64_t cols = is_tiled() ? field<uint32_t>(TIFFTAG_TILEWIDTH) : width();
    if (rows * cols < 1 || rows * cols > kMostImagePixels) broken("the size of its tiles makes no sense");
    const bool has_planes = field<uint16_t>(TIFFTAG_PLANARCONFIG) == PLANARCONFIG_SEPARATE;
    const int step = has_planes ? 1 : samples();
    const Level inverter =
        field<uint16_t>(TIFFTAG_PHOTOMETRIC) == PHOTOMETRIC_MINISWHITE ? std::numeric_limits<Level>::max() : 0;
    std::vector<Level> block(rows * cols * step);
    const auto bytes = static_cast<tmsize_t>(block.size() * sizeof(Level));
    PixelsOf<Level> pixels({0, 0, height(), width()});

    errno = 0;
    const auto read_block = [&](int top, int left, uint16_t plane) {
      check((is_tiled() ? TIFFReadEncodedTile(tiff, TIFFComputeTile(tiff, left, top, 0, plane), block.data(), bytes)
                        : TIFFReadEncodedStrip(tiff, TIFFComputeStrip(tiff, top, plane), block.data(), bytes)) > 0);
    };
    const auto copy_channel = [&](int top, int left, int channel) {
      const int sample = has_planes || colours_ == 1 ? 0 : channel % 3;
      const int64_t count = std::min<int64_t>(cols, width() - left);
      for (int row = top; row < std::min<int64_t>(top + rows, height()); ++row) {
        const Level* from = &block[(row - top) * cols * step + sample];
        Level* to = pixels.at(row, left) + channel;
        for (int64_t col = 0; col < count; ++col) to[col * Pixels::kLevels] = from[col * step] ^ inverter;
      }
    };
    for (int top = 0; top < height(); top += static_cast<int>(rows)) {
      for (int left = 0; left < width(); left += static_cast<int>(cols)) {
        for (uint16_t channel = 0; channel < Pixels::kLevels; ++channel) {
          if (channel < (has_planes ? colours_ : 1)) read_block(top, left, channel);
          copy_channel(top, left, channel);
        }
      }
    }
    return pixels;
  }

  std::filesystem::path name_;
  std::unique_ptr<TIFF, void (*)(TIFF*)> tiff_{nullptr, TIFFCleanup};  // which leaves the file open
  int colours_ = 0;  // 1 or 3 if the samples are plain levels of 8 or 16 bits, else 0
};

}  // namespace

std::unique_ptr<ImageFile> open_tiff(const std::filesystem::path& path, File file) {
  return std::make_unique<Tiff>(path, std::move(file));
}

}  // namespace lockstep
