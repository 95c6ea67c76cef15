#pragma once

#include <filesystem>
#include <string>
#include <utility>
#include <vector>

#include "kernels/system/files.hpp"

namespace lockstep {

using NamedValues = std::vector<std::pair<std::string, double>>;

// A new file of TensorBoard events in a run's folder.
class EventFile {
 public:
  // Tells TensorBoard to forget what earlier files say of the steps after `steps_done`.
  EventFile(const std::filesystem::path& folder, int steps_done);

  void add(int step, const NamedValues& scalars);
  void flush();

 private:
  void write(int step, int field, const std::string& content);

  std::filesystem::path path_;
  File file_;
};

}  // namespace lockstep
