#include "runtime/data/image_files/mask_files.hpp"

#include <utility>

#include "kernels/core/error.hpp"

namespace lockstep {
namespace {

template <class Level>
std::vector<uint16_t> grey_levels(const PixelsOf<Level>& pixels, const std::filesystem::path& path) {
  std::vector<uint16_t> levels(static_cast<size_t>(pixels.box.height) * pixels.box.width);
  const Level* colour = pixels.at(0, 0);
  for (uint16_t& level : levels) {
    if (colour[0] != colour[1] || colour[0] != colour[2])
      refuse("{} has colours, but a mask holds one number a pixel; save it as a grey or a palette PNG", path.string());
    level = colour[0];
    colour += PixelsOf<Level>::kLevels;
  }
  return levels;
}

// Row by row, as stored.
std::vector<uint16_t> numbers_in(ImageFile& mask, const std::filesystem::path& path) {
  if (const std::vector<uint8_t> indices = mask.decode_indices(); !indices.empty())
    return {indices.begin(), indices.end()};
  if (mask.is_deep()) return grey_levels(mask.decode_deep(), path);
  return grey_levels(mask.decode({0, 0, mask.height(), mask.width()}, 1), path);
}

// The pixel in which an output's centre lies.
int nearest(const Stretch& axis, int output) {
  return axis.first +
         static_cast<int>((2 * int64_t{axis.offset + output} + 1) * axis.size / (2 * int64_t{axis.resized}));
}

}  // namespace

MaskFiles::MaskFiles(const std::string& name, std::vector<Pair> pairs, Framing framing, DType type)
    : Column({name, {std::ssize(pairs), framing.size.height, framing.size.width}, type}),
      pairs_(std::move(pairs)),
      framing_(std::move(framing)) {}

void MaskFiles::read(int64_t first, int64_t count, void* out) const {
  const auto centre = [&](Extent image) { return framing_.centre(image); };
  for (int64_t i = 0; i < count; ++i)
    read_crop(first + i, Crop::padded, centre, format().type, static_cast<std::byte*>(out) + i * example_bytes());
}

void MaskFiles::read_crop(int64_t example, Crop crop, const ImageFiles::Chooser& choose, DType type, void* out) const {
  const Pair& pair = pairs_[example];
  const auto mask = ImageFile::open(pair.mask);
  const Extent shown = shown_size(*mask);
  if (const Extent image = shown_size(*ImageFile::open(pair.image)); image != shown) {
    refuse("{} has {} x {} pixels, but its image {} has {} x {}; give both one size", pair.mask.string(), shown.height,
           shown.width, pair.image.string(), image.height, image.width);
  }
  if (mask->is_deep() && format().type == DType::u8)
    refuse("{} has 16-bit levels, which a mask must keep; set data.images.bits to 16", pair.mask.string());
  const std::vector<uint16_t> numbers = numbers_in(*mask, pair.mask);
  const auto [rows, cols] = framing_.stretches(shown, crop, choose);
  const Layout layout{type, rows.count, cols.count, cols.count};
  for (int y = 0; y < rows.count; ++y) {
    for (int x = 0; x < cols.count; ++x) {
      int row = nearest(rows, y), col = nearest(cols, x);
      if (mask->is_transposed()) std::swap(row, col);
      if (mask->reverses_rows()) row = mask->height() - 1 - row;
      if (mask->reverses_cols()) col = mask->width() - 1 - col;
      layout.store(out, y, x, numbers[static_cast<size_t>(row) * mask->width() + col]);
    }
  }
}

}  // namespace lockstep
