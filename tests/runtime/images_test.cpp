// Augmentation on every back end. tests/outside/test_images.py compares files and pixels with Pillow.
#include <png.h>

#include <cmath>

#include "tests/support/checks.hpp"
#include "tests/support/scratch.hpp"
#include "tests/support/training.hpp"

namespace lockstep::test {
namespace {

constexpr int kCount = 16;
constexpr Extent kImage{6, 7};

struct Case {
  std::string name;
  int channels;
  Augmentation augmentation;
  bool is_streamed;
};

// The pixel at (y, x) of `view`, stretched to the image's size, as a sum under a tent.
double pixel_of(std::span<const float> plane, const View& view, int y, int x) {
  const auto weight = [](int output, int outputs, int input, int inputs) {
    return std::max(0.0, 1 - std::abs(std::clamp((output + 0.5) * inputs / outputs - 0.5, 0.0, inputs - 1.0) - input));
  };
  double sum = 0;
  for (int row = std::max(0, view.top); row < std::min(kImage.height, view.top + view.height); ++row) {
    for (int col = std::max(0, view.left); col < std::min(kImage.width, view.left + view.width); ++col) {
      sum += plane[row * kImage.width + col] * weight(y, kImage.height, row - view.top, view.height) *
             weight(view.is_flipped != 0 ? kImage.width - 1 - x : x, kImage.width, col - view.left, view.width);
    }
  }
  return sum;
}

using AugmentedBatch = TableTest<Case>;

// With one-hot targets, a step of SGD from 0 copies each example into its own row of weights.
TEST_P(AugmentedBatch, HoldsTheViewsThatTheHostChooses) {
  const Scratch folder;
  const int channels = row().channels;
  constexpr int kPixels = kImage.height * kImage.width;
  const auto random = random_array({kCount, channels, kPixels}, Distribution::integers, 256, 1)->values(0, kCount);
  const ColumnPtr images = open_array(
      folder.write("x.npy", npy_file(fmt::format("'descr': '|u1', 'fortran_order': False, 'shape': ({}, {}, {}, {}), ",
                                                 kCount, channels, kImage.height, kImage.width),
                                     bytes_of(std::vector<uint8_t>(random.begin(), random.end())))));
  std::vector<float> one_hot(kCount * kCount);
  for (int i = 0; i < kCount; ++i) one_hot[i * kCount + i] = 1;
  Standardization scaling;
  for (int channel = 0; channel < channels; ++channel) {
    scaling.mean.push_back(0.5 - 0.02 * channel);
    scaling.deviation.push_back(0.5 + 0.1 * channel);
  }
  Job job{.train = scaling.apply({images, array_in_memory({kCount, kCount}, one_hot)}),
          .model = nn::sequential({nn::flatten(), nn::dense({.units = kCount, .bias = false})}),
          .loss = nn::mse(),
          .optimizer = Optimizer::of(OptimizerKind::sgd),
          .settings = {.batch = kCount, .steps = 1, .seed = 5, .micro_batch = 6, .stream_data = row().is_streamed},
          .augmentation = row().augmentation};
  job.optimizer.lr = kCount * kCount / 2.0F;
  job.settings.init = {Initializer::Kind::uniform, 0};
  const std::vector<float> seen = train_on(backend(), job).weights.at("1.weight").values;

  const std::vector<float> pixels = images->values(0, kCount);
  ASSERT_EQ(seen.size(), pixels.size());
  for (size_t i = 0; i < seen.size(); ++i) {
    const int plane = i / kPixels;
    const View view = row().augmentation.choose(job.settings.seed, 0, plane / channels, kImage, kImage);
    const double pixel =
        pixel_of(std::span(pixels).subspan(plane * kPixels), view, i % kPixels / kImage.width, i % kImage.width);
    ASSERT_NEAR(seen[i], (pixel - scaling.mean[plane % channels]) / scaling.deviation[plane % channels],
                backend().tolerance(1e-5, 5e-3))
        << "at " << i;
  }
}

INSTANTIATE_TEST_SUITE_P(
    Images, AugmentedBatch,
    testing::Combine(testing::Values(Case{"standardized", 3, {}, false},
                                     Case{"padded", 3, {.crop = Crop::padded, .padding = 2, .flip = 0.5F}, false},
                                     Case{"padded-grey-streamed", 1, {.crop = Crop::padded, .padding = 1}, true},
                                     Case{"resized-wide", 10, {.crop = Crop::resized, .flip = 0.5F}, false}),
                     every_backend()),
    ByName{});

// Crops of files are cut on the host, so even a small set is streamed, and no step may be launched after its batch is
// gone.
using CroppedFiles = BackendTest;

TEST_P(CroppedFiles, TrainAlikeWhetherOrNotStreamingIsAskedFor) {
  const Scratch folder;
  constexpr int kFiles = 40, kSide = 12;
  const ColumnPtr noise = random_array({kFiles, kSide, kSide}, Distribution::integers, 256, 1);
  for (int file = 0; file < kFiles; ++file) {
    const std::vector<float> values = noise->values(file, 1);
    const std::vector<uint8_t> pixels(values.begin(), values.end());
    const std::filesystem::path path = folder / fmt::format("images/{}/{}.png", file % 2, file);
    std::filesystem::create_directories(path.parent_path());
    png_image image{};
    image.version = PNG_IMAGE_VERSION;
    image.width = image.height = kSide;
    ASSERT_NE(png_image_write_to_file(&image, path.c_str(), 0, pixels.data(), 0, nullptr), 0);
  }
  Job job = load_job(folder.write("job.yaml",
                                  "data: {train: {folder: images}, images: {size: 8}, augment: [random_resized_crop]}\n"
                                  "model: [flatten, dense: {units: 2}]\n"
                                  "loss: softmax_cross_entropy\n"
                                  "optimizer: {sgd: {lr: 0.1}}\n"
                                  "train: {batch: 2, epochs: 1}\n"));
  const Trained usual = train_on(backend(), job);
  job.settings.stream_data = true;
  EXPECT_TRUE(is_close(usual.weights, train_on(backend(), job).weights, 0));
}

INSTANTIATE_TEST_SUITE_P(Images, CroppedFiles, every_device(), ByName{});

// The expected figures are those of 200,000 calls of torchvision's RandomResizedCrop.get_params.
TEST(ResizedCrop, IsDistributedAsTorchvisions) {
  constexpr int kDraws = 20'000;
  constexpr Augmentation kUsual{.crop = Crop::resized, .flip = 0.5F};
  double top = 0;
  double left = 0;
  double height = 0;
  double width = 0;
  double flips = 0;
  for (int i = 0; i < kDraws; ++i) {
    const View view = kUsual.choose(1, i % 100, i / 100, {375, 500}, {});
    ASSERT_TRUE(view.top >= 0 && view.left >= 0 && view.top + view.height <= 375 && view.left + view.width <= 500);
    top += view.top;
    left += view.left;
    height += view.height;
    width += view.width;
    flips += view.is_flipped;
  }
  EXPECT_NEAR(top / kDraws, 52.3, 2);
  EXPECT_NEAR(left / kDraws, 109.0, 2);
  EXPECT_NEAR(height / kDraws, 270.3, 2);
  EXPECT_NEAR(width / kDraws, 281.8, 2);
  EXPECT_NEAR(flips / kDraws, 0.5, 0.015);
}

TEST(ResizedCrop, FallsBackToTheCentreOfAThinImage) {
  const View view = Augmentation{.crop = Crop::resized}.choose(1, 0, 0, {30, 3000}, {});
  EXPECT_EQ((std::array{view.top, view.left, view.height, view.width}), (std::array{0, 1480, 30, 40}));
}

}  // namespace
}  // namespace lockstep::test
