#pragma once

#include <png.h>

#include <random>

#include "tests/support/scratch.hpp"

namespace lockstep::test {

constexpr int kImageSide = 8;

// A PNG file of noise.
inline std::string png_file(unsigned seed) {
  std::mt19937 random(seed);
  std::vector<uint8_t> pixels(size_t{3} * kImageSide * kImageSide);
  for (uint8_t& value : pixels) value = static_cast<uint8_t>(random());
  png_image image{};
  image.version = PNG_IMAGE_VERSION;
  image.width = image.height = kImageSide;
  image.format = PNG_FORMAT_RGB;
  std::string file(PNG_IMAGE_PNG_SIZE_MAX(image), '\0');
  size_t bytes = file.size();
  png_image_write_to_memory(&image, file.data(), &bytes, 0, pixels.data(), 0, nullptr);
  file.resize(bytes);
  return file;
}

// root/CLASS/0.png and so on.
inline void write_images(const Scratch& folder, const std::string& root, const std::vector<std::string>& classes,
                         int each = 2) {
  for (unsigned seed = 0; const std::string& name : classes) {
    const std::filesystem::path inner = std::filesystem::path(root) / name;
    std::filesystem::create_directories(folder.path() / inner);
    for (int i = 0; i < each; ++i) folder.write(inner / (std::to_string(i) + ".png"), png_file(seed++));
  }
}

}  // namespace lockstep::test
