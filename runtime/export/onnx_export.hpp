#pragma once

#include <filesystem>

#include "comm/world/world.hpp"
#include "runtime/export/onnx_scope.hpp"
#include "runtime/job/job.hpp"

namespace lockstep {

struct ExportOptions {
  bool probabilities = false;
  OnnxForms forms{};  // for layers that should not be written as their operations
};

// Collective. Writes the model with its scaling and the weights of `job.settings.init_file`, for batches of any size.
// `example` is the shape of an input without a name. The job knows those of named inputs.
void export_onnx(const World& world, const Job& job, const Shape& example, const std::filesystem::path& file,
                 const ExportOptions& options = {});

}  // namespace lockstep
