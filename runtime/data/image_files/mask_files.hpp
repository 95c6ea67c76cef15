// Files with a number for each pixel of an image file, such as its class, as a column [N, H, W]. They are framed as
// their images are, but by the nearest pixel, and decoded each time that they are read.
#pragma once

#include <filesystem>
#include <string>
#include <vector>

#include "runtime/data/image_files/image_files.hpp"

namespace lockstep {

class MaskFiles : public Column {
 public:
  struct Pair {
    std::filesystem::path image, mask;
  };

  // `type` is u8, or f32 to make room for 16 bits.
  MaskFiles(const std::string& name, std::vector<Pair> pairs, Framing framing, DType type);

  void read(int64_t first, int64_t count, void* out) const override;
  // As that of ImageFiles, but the view must lie inside the image.
  void read_crop(int64_t example, Crop crop, const ImageFiles::Chooser& choose, DType type, void* out) const;

  const std::filesystem::path& path_of(int64_t example) const { return pairs_[example].mask; }

 private:
  std::vector<Pair> pairs_;
  Framing framing_;
};

// Null for any other column.
inline const MaskFiles* as_mask_files(const Column::Origin& origin) {
  return dynamic_cast<const MaskFiles*>(origin.column);
}

}  // namespace lockstep
