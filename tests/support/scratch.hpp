#pragma once

#include <filesystem>
#include <map>
#include <string>
#include <vector>

#include "kernels/core/spec.hpp"

namespace lockstep::test {

// A temporary folder of one test's own.
class Scratch {
 public:
  Scratch();
  Scratch(const Scratch&) = delete;
  Scratch& operator=(const Scratch&) = delete;
  ~Scratch();

  const std::filesystem::path& path() const { return path_; }
  std::filesystem::path operator/(const std::string& name) const { return path_ / name; }

  std::filesystem::path write(const std::string& name, const std::string& content) const;
  std::filesystem::path write_gzipped(const std::string& name, const std::string& content) const;
  std::filesystem::path write_array(const std::string& name, const Shape& shape,
                                    const std::vector<float>& values) const;
  std::string read(const std::string& name) const;
  // Everything below the folder, with each file's content.
  std::map<std::string, std::string> contents() const;

 private:
  std::filesystem::path path_;
};

// A .npy file, made without the product's writer. `fields` is the inside of its header's dictionary.
std::string npy_file(const std::string& fields, const std::string& data, int version = 1);

template <class Number>
std::string bytes_of(const std::vector<Number>& values) {
  return {reinterpret_cast<const char*>(values.data()), values.size() * sizeof(Number)};
}

}  // namespace lockstep::test
