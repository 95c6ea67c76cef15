// Calls into the HDF5 library. Only the thread that opens the data makes them.
#pragma once

#include <hdf5.h>

#include <filesystem>
#include <memory>
#include <optional>
#include <stdexcept>
#include <string>
#include <utility>

#include "kernels/core/spec.hpp"

namespace lockstep::hdf5 {

// The library's innermost reason, to which the archive adds the file's name.
struct Error : std::runtime_error {
  Error(const std::string& reason, int number) : std::runtime_error(reason), error_number(number) {}
  int error_number;
};
[[noreturn]] void throw_last_error();

template <class Result>
Result checked(Result result) {
  if (result < 0) throw_last_error();
  return result;
}

class Handle {
 public:
  explicit Handle(hid_t id) : id_(checked(id)) {}
  Handle(Handle&& other) noexcept : id_(std::exchange(other.id_, H5I_INVALID_HID)) {}
  ~Handle() {
    if (id_ >= 0) H5Idec_ref(id_);
  }
  operator hid_t() const { return id_; }

 private:
  hid_t id_;
};

struct LibraryFree {
  void operator()(char* text) const { H5free_memory(text); }
};
using LibraryText = std::unique_ptr<char, LibraryFree>;

// Calls get(buffer, size) as the library's functions for names want it: first for the length.
template <class Get>
std::string name_from(Get get) {
  std::string name(checked(get(nullptr, 0)), '\0');
  checked(get(name.data(), name.size() + 1));
  return name;
}

Handle open_file(const std::filesystem::path& path);
// A group or a dataset, through any links. Empty if they lead nowhere.
std::optional<Handle> find_object(hid_t parent, const std::string& name);
Handle open_object(hid_t parent, const std::string& name);

std::filesystem::path file_of(hid_t object);
// Where the library finds the file `name`, which a link or a virtual dataset in the file of `object` gives.
// `variable` is the one of the environment that lists further folders.
std::optional<std::filesystem::path> locate(hid_t object, const std::string& name, const char* variable);

Shape shape_of(hid_t dataset);
bool has_attribute(hid_t object, const std::string& name);
// Empty unless it is there, and is one text.
std::string text_attribute(hid_t object, const std::string& name);

}  // namespace lockstep::hdf5
