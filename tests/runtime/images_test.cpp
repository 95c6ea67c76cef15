// Augmentation on every back end. tests/outside/test_images.py compares files and pixels with Pillow.
#include <png.h>

#include <cmath>

#include "kernels/batch/mixing.cuh"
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

enum class PixelTask { classes, regression, pixel_classes, pixel_regression };

struct LabelledCase {
  std::string name;
  PixelTask task;
  Augmentation augmentation;
  bool has_weights, is_streamed;
};

// Planes of kImage's size, or single numbers.
struct Planes {
  int channels, pixels;
  std::vector<float> values;

  std::span<const float> of(int example, int channel) const {
    return std::span(values).subspan((example * channels + channel) * pixels, pixels);
  }
  ColumnPtr column() const {
    const int64_t count = std::ssize(values) / channels / pixels;
    return array_in_memory(pixels > 1 ? Shape{count, channels, kImage.height, kImage.width} : Shape{count, channels},
                           values);
  }
};

// As torchvision's NEAREST_EXACT. NaN in the padding.
double nearest_of(std::span<const float> plane, const View& view, int y, int x) {
  if (plane.size() == 1) return plane[0];
  if (view.is_flipped != 0) x = kImage.width - 1 - x;
  const int row = view.top + static_cast<int>((y + 0.5) * view.height / kImage.height);
  const int col = view.left + static_cast<int>((x + 0.5) * view.width / kImage.width);
  return row < 0 || row >= kImage.height || col < 0 || col >= kImage.width ? NAN : plane[row * kImage.width + col];
}

using AugmentedLabels = TableTest<LabelledCase>;

// The reference trains without augmentation, on soft labels and weights that are worked out here.
TEST_P(AugmentedLabels, TrainAsASetThatWasAugmentedBeforehand) {
  constexpr int kExamples = 25, kBatch = 7, kOutputs = 3, kPixels = kImage.height * kImage.width;
  constexpr unsigned kSeed = 5;
  const Augmentation& augmentation = row().augmentation;
  const bool has_classes = row().task == PixelTask::classes || row().task == PixelTask::pixel_classes;
  const int rows = row().task >= PixelTask::pixel_classes ? kPixels : 1;
  const auto random = [&](int channels, int pixels, Distribution kind, unsigned seed) {
    return Planes{channels, pixels,
                  random_array({kExamples, channels * pixels}, kind, kOutputs + 1, seed)->values(0, kExamples)};
  };
  const Planes images = random(2, kPixels, Distribution::normal, 1),
               weights = random(1, rows, Distribution::uniform, 2);
  const Planes targets =
      has_classes ? random(1, rows, Distribution::integers, 3) : random(kOutputs, rows, Distribution::normal, 3);

  Planes seen{2, kPixels, std::vector<float>(kExamples * 2 * kPixels)};
  Planes soft{kOutputs, rows, std::vector<float>(kExamples * kOutputs * rows)};
  Planes counts{1, rows, std::vector<float>(kExamples * rows)};
  for (int own = 0; own < kExamples; ++own) {
    const int partner = own % kBatch > 0 ? own - 1 : std::min(own + kBatch, kExamples) - 1;
    const Mix mix =
        augmentation.mixes() ? Mix::choose(augmentation, kSeed, own / kBatch, kImage) : Mix{1, 0, 0, 0, 0, 0};
    for (const int example : {own, partner}) {
      const View view = augmentation.choose(kSeed, 0, example, kImage, kImage);
      for (int pixel = 0; pixel < kPixels; ++pixel) {
        const int y = pixel / kImage.width, x = pixel % kImage.width;
        const auto part_of = [&](double share) { return example == own ? share : 1 - share; };
        const bool is_cut = y >= mix.top && y < mix.bottom && x >= mix.left && x < mix.right;
        const double share = part_of(mix.is_cut != 0 ? !is_cut : mix.share);
        for (int i = 0; i < 2; ++i)
          seen.values[(own * 2 + i) * kPixels + pixel] += share * pixel_of(images.of(example, i), view, y, x);
        if (pixel >= rows) continue;
        const double label = nearest_of(targets.of(example, 0), view, y, x);
        if (std::isnan(label) || (has_classes && label == kOutputs)) continue;
        const double weight = (rows > 1 ? share : part_of(mix.share)) *
                              (row().has_weights ? nearest_of(weights.of(example, 0), view, y, x) : 1);
        counts.values[own * rows + pixel] += weight;
        const auto sample = rows > 1 && !row().has_weights ? pixel_of : nearest_of;
        for (int i = 0; i < kOutputs; ++i)
          soft.values[(own * kOutputs + i) * rows + pixel] +=
              weight * (has_classes ? label == i : sample(targets.of(example, i), view, y, x));
      }
    }
  }
  for (int i = 0; i < std::ssize(soft.values); ++i)
    soft.values[i] /= std::max(counts.values[i / (kOutputs * rows) * rows + i % rows], 1e-30F);

  Job job{.train = {seen.column(), soft.column(), counts.column()},
          .model = rows > 1 ? nn::conv2d({.channels = kOutputs, .kernel = 3, .padding = 1})
                            : nn::sequential({nn::flatten(), nn::dense({.units = kOutputs})}),
          .loss = has_classes ? nn::softmax_cross_entropy(Normalize::weight) : nn::mse(Normalize::weight),
          .optimizer = Optimizer::of(OptimizerKind::sgd),
          .settings = {.batch = kBatch, .epochs = 1, .seed = kSeed, .shuffle = false}};
  job.optimizer.lr = 0.1F;
  const Trained expected = train_on(backend(), job);
  job.train = {images.column(), targets.column(), row().has_weights ? weights.column() : nullptr};
  job.loss.ignore = kOutputs;
  job.augmentation = augmentation;
  job.settings.micro_batch = 3;
  job.settings.stream_data = row().is_streamed;
  const Trained got = train_on(backend(), job);
  EXPECT_TRUE(is_close(got.weights, expected.weights, backend().tolerance(1e-5, 2e-2)));
  EXPECT_TRUE(is_close(got.metrics.at("loss"), expected.metrics.at("loss"), backend().tolerance(1e-5, 2e-2)));
}

constexpr Augmentation kPadded{.crop = Crop::padded, .padding = 2, .flip = 0.5F};
constexpr Augmentation kResized{.crop = Crop::resized, .flip = 0.5F};
constexpr Augmentation kEverything{.crop = Crop::padded, .padding = 1, .flip = 0.5F, .mixup = 1, .cutmix = 1};

INSTANTIATE_TEST_SUITE_P(
    Images, AugmentedLabels,
    testing::Combine(
        testing::Values(LabelledCase{"padded-masks", PixelTask::pixel_classes, kPadded, false, false},
                        LabelledCase{"resized-masks", PixelTask::pixel_classes, kResized, true, true},
                        LabelledCase{"resized-images", PixelTask::pixel_regression, kResized, false, false},
                        LabelledCase{"mixed-images", PixelTask::pixel_regression, kEverything, true, true},
                        LabelledCase{"cut-masks", PixelTask::pixel_classes, {.cutmix = 1}, false, false},
                        LabelledCase{"mixed-classes", PixelTask::classes, kEverything, true, true},
                        LabelledCase{"mixed-numbers", PixelTask::regression, {.mixup = 0.4F}, false, false}),
        every_backend()),
    ByName{});

// The expected figures are SciPy's.
TEST(Mixup, DrawsItsShareFromABetaDistribution) {
  constexpr int kDraws = 20'000;
  for (const auto& [alpha, bound, expected] : {std::tuple{0.05F, 0.01F, 0.3989},
                                               {0.2F, 0.01F, 0.2098},
                                               {0.2F, 0.2F, 0.3927},
                                               {1.0F, 0.2F, 0.2},
                                               {8.0F, 0.4F, 0.2131}}) {
    double below = 0;
    for (int step = 0; step < kDraws; ++step) below += Mix::choose({.mixup = alpha}, 1, step, {}).share < bound ? 1 : 0;
    EXPECT_NEAR(below / kDraws, expected, 0.01) << "for alpha " << alpha;
  }
}

// The expected figures are those of 40,000 calls of torchvision's CutMix.make_params.
TEST(Cutmix, TakesHalfOfTheBatchesAndCutsAsTorchvision) {
  constexpr int kDraws = 40'000;
  std::vector<float> sums(5);
  float cuts = 0;
  for (int step = 0; step < kDraws; ++step) {
    const Mix mix = Mix::choose({.mixup = 0.2F, .cutmix = 1}, 1, step, {24, 32});
    if (mix.is_cut == 0) continue;
    ++cuts;
    for (int i = 0; const int edge : {mix.left, mix.top, mix.right, mix.bottom}) sums[i++] += edge;
    sums[4] += 30 * mix.share;
  }
  for (float& sum : sums) sum /= cuts;
  EXPECT_TRUE(is_close(sums, {7.35F, 5.49F, 23.96F, 17.80F, 30 * 0.7048F}, 0.005));
  EXPECT_NEAR(cuts / kDraws, 0.5, 0.01);
}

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
