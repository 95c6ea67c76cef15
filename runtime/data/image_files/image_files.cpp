#include "runtime/data/image_files/image_files.hpp"

#include <algorithm>
#include <cmath>
#include <limits>
#include <vector>

#include "comm/threads/crew.hpp"
#include "kernels/core/error.hpp"

namespace lockstep {
namespace {

// One number stands for both sides.
Extent extent_of(const Shape& sides) { return {static_cast<int>(sides.front()), static_cast<int>(sides.back())}; }

template <class Level>
void resample_to_floats(ImageFile& image, Stretch rows, Stretch cols, int channels, float white, float* out) {
  std::vector<Level> levels(static_cast<size_t>(channels) * rows.count * cols.count);
  resample(image, rows, cols, channels, levels.data());
  std::ranges::transform(levels, out,
                         [scale = white / std::numeric_limits<Level>::max()](float level) { return level * scale; });
}

// Halves round to even, as in torchvision.
int centred(int whole, int part) { return static_cast<int>(std::nearbyint((whole - part) / 2.0)); }

int start_of(const Column& column, int part, int parts) {
  return static_cast<int>(int64_t{column.examples()} * part / parts);
}

}  // namespace

Extent shown_size(const ImageFile& image) {
  return image.is_transposed() ? Extent{image.width(), image.height()} : Extent{image.height(), image.width()};
}

Framing Framing::of(const ImageOptions& options, const std::filesystem::path& first) {
  Framing framing{.resize = options.resize};
  if (const Shape& trained = options.trained; !trained.empty()) {
    if (trained.size() != 3 || (trained[0] != 1 && trained[0] != 3))
      refuse("{} is an image, but the model is trained on examples of shape {}", first.string(), to_text(trained));
    framing.channels = static_cast<int>(trained[0]);
    framing.size = extent_of({trained[1], trained[2]});
    return framing;
  }
  if (options.channels > 0) framing.channels = options.channels;
  framing.refuses_other_sizes = options.size.empty();
  framing.size = options.size.empty() ? shown_size(*ImageFile::open(first)) : extent_of(options.size);
  return framing;
}

Extent Framing::resized(Extent image) const {
  if (resize.size() == 2) return extent_of(resize);
  const Extent least = resize.empty() ? size : extent_of(resize);
  const int64_t width_by_height = int64_t{least.height} * image.width / image.height;
  const int64_t height_by_width = int64_t{least.width} * image.height / image.width;
  if (width_by_height >= least.width) return {least.height, static_cast<int>(std::min(width_by_height, kLargestCount))};
  return {static_cast<int>(std::min(height_by_width, kLargestCount)), least.width};
}

View Framing::centre(Extent resized_image) const {
  return {centred(resized_image.height, size.height), centred(resized_image.width, size.width), size.height, size.width,
          0};
}

std::pair<Stretch, Stretch> Framing::stretches(Extent image, Crop crop,
                                               const std::function<View(Extent)>& choose) const {
  const auto [height, width] = size;
  if (crop == Crop::resized) {
    const View view = choose(image);
    return {{view.top, view.height, height, 0, height}, {view.left, view.width, width, 0, width}};
  }
  const Extent whole = resized(image);
  const View view = choose(whole);
  return {{0, image.height, whole.height, view.top, height}, {0, image.width, whole.width, view.left, width}};
}

ImageFiles::ImageFiles(const std::string& name, std::filesystem::path folder, Names names, const Framing& framing,
                       const Depth& depth)
    : Column({name,
              {std::ssize(names), framing.channels, framing.size.height, framing.size.width},
              depth.is_deep ? DType::f32 : DType::u8,
              depth.is_deep ? 1 : depth.white / 255}),
      folder_(std::move(folder)),
      names_(std::move(names)),
      framing_(framing),
      depth_(depth) {}

std::unique_ptr<ImageFile> ImageFiles::open(int64_t example) const {
  const std::filesystem::path path = path_of(example);
  auto image = ImageFile::open(path);
  if (const Extent size = shown_size(*image); framing_.refuses_other_sizes && size != framing_.size) {
    refuse("{} has {} x {} pixels, but the first training image has {} x {}; set data.images.size to resize them all",
           path.string(), size.height, size.width, framing_.size.height, framing_.size.width);
  }
  if (image->is_deep() && !depth_.is_deep && !depth_.may_round) {
    refuse(
        "{} has 16-bit levels, unlike nearly all images of {}; set data.images.bits to 16 to keep them, or to 8 to "
        "round them",
        path.string(), name());
  }
  return image;
}

void ImageFiles::read(int64_t first, int64_t count, void* out) const {
  const auto centre = [&](Extent image) { return framing_.centre(image); };
  for (int64_t i = 0; i < count; ++i)
    read_crop(first + i, Crop::padded, centre, format().type, static_cast<std::byte*>(out) + i * example_bytes());
}

void ImageFiles::read_crop(int64_t example, Crop crop, const Chooser& choose, DType type, void* out) const {
  const auto image = open(example);
  const auto [rows, cols] = framing_.stretches(shown_size(*image), crop, choose);
  if (type == DType::u8) return resample(*image, rows, cols, framing_.channels, static_cast<uint8_t*>(out));
  const auto to_floats =
      image->is_deep() && depth_.is_deep ? resample_to_floats<uint16_t> : resample_to_floats<uint8_t>;
  to_floats(*image, rows, cols, framing_.channels, depth_.white, static_cast<float*>(out));
}

void ImageFiles::check(int64_t example, bool in_full) const {
  const auto image = open(example);
  if (!in_full && image->ends_well()) return;
  const int shrink = image->most_shrink();
  image->decode({0, 0, ceil_div(image->height(), shrink), ceil_div(image->width(), shrink)}, shrink);
}

ImageOrigin::ImageOrigin(const Column& column, int64_t index) {
  const Column::Origin origin = column.origin(index);
  files = dynamic_cast<const ImageFiles*>(origin.column);
  example = origin.example;
}

void check_image_files(const Column& column, int part, int parts, bool in_full) {
  const int first = start_of(column, part, parts);
  Crew::start(start_of(column, part + 1, parts) - first, [&](int index) {
    const ImageOrigin origin(column, first + index);
    origin.files->check(origin.example, in_full);
  }).wait();
}

Checksum checksum_of_image_files(const Column& column, int part, int parts) {
  Checksum checksum;
  for (int index = start_of(column, part, parts); index < start_of(column, part + 1, parts); ++index) {
    const ImageOrigin origin(column, index);
    checksum.add(origin.files->name_of(origin.example)).add(origin.files->framing().resize);
  }
  return checksum;
}

}  // namespace lockstep
