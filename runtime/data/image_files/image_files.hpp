// Image files as a column [N, C, H, W] of bytes, or of floats if any has 16 bits. They are decoded each time that they
// are read.
#pragma once

#include <functional>
#include <utility>

#include "kernels/batch/augmentation.cuh"
#include "runtime/data/columns/column.hpp"
#include "runtime/data/image_files/image_options.hpp"
#include "runtime/data/image_files/resample.hpp"
#include "runtime/formats/bytes/checksum.hpp"
#include "runtime/formats/images/image_file.hpp"
#include "runtime/formats/words/names.hpp"

namespace lockstep {

// After EXIF has turned it.
Extent shown_size(const ImageFile& image);

// How images of any size become examples: resized, then cut to `size`.
struct Framing {
  int channels = 3;
  Extent size{};
  Shape resize{};                    // as in ImageOptions
  bool refuses_other_sizes = false;  // for training images, if the job does not say what to do with them

  // With the defaults filled in. `first` is opened if its size is needed.
  static Framing of(const ImageOptions& options, const std::filesystem::path& first);

  Extent resized(Extent image) const;
  View centre(Extent resized_image) const;
  // The rows and the columns of an example. A padded crop is chosen from the resized image, and a resized crop from
  // the file's own pixels.
  std::pair<Stretch, Stretch> stretches(Extent image, Crop crop, const std::function<View(Extent)>& choose) const;
  // Whether the cut leaves nothing out of any image.
  bool cuts_nothing() const { return refuses_other_sizes || resize == Shape{size.height, size.width}; }
};

// How the levels of files become numbers.
struct Depth {
  float white = 1;         // what the highest level becomes
  bool is_deep = false;    // whether the column has room for 16 bits
  bool may_round = false;  // if not, whether it takes such files all the same
};

class ImageFiles : public Column {
 public:
  // Picks a view of an image of that size.
  using Chooser = std::function<View(Extent)>;

  // `names` are relative to `folder`.
  ImageFiles(const std::string& name, std::filesystem::path folder, Names names, const Framing& framing,
             const Depth& depth);

  // The centre of each image.
  void read(int64_t first, int64_t count, void* out) const override;
  // It is not flipped. `type` is the column's own, or f32 for scaled values.
  void read_crop(int64_t example, Crop crop, const Chooser& choose, DType type, void* out) const;
  // Reads the header and the end of the file, and the rest only `in_full` or if the end is unusual.
  void check(int64_t example, bool in_full) const;

  const Framing& framing() const { return framing_; }
  const std::string& name_of(int64_t example) const { return names_[example]; }
  std::filesystem::path path_of(int64_t example) const { return folder_ / names_[example]; }

 private:
  std::unique_ptr<ImageFile> open(int64_t example) const;

  std::filesystem::path folder_;
  Names names_;
  Framing framing_;
  Depth depth_;
};

// The file behind an example of a column that may be joined, split and standardised. Of an array, `files` is null.
struct ImageOrigin {
  explicit ImageOrigin(const Column& column, int64_t index = 0);

  const ImageFiles* files;
  int64_t example;
};

// A set is made of image files throughout or not at all.
inline bool holds_image_files(const Column& column) { return ImageOrigin(column).files != nullptr; }

// Checks part `part` of `parts` of such a column, on the whole crew.
void check_image_files(const Column& column, int part, int parts, bool in_full);
// Of that part's names and framing. The content is left out, so that a run resumes once a broken file is replaced.
Checksum checksum_of_image_files(const Column& column, int part, int parts);

}  // namespace lockstep
