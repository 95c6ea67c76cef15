#include "kernels/attention/attention.hpp"

#include <array>

#include "kernels/attention/general.cuh"
#include "kernels/attention/hopper.cuh"
#include "kernels/core/portable.hpp"
#include "kernels/core/spec.hpp"
#include "kernels/core/turns.hpp"
#include "kernels/fallback/fallback.hpp"

namespace lockstep {
namespace {

std::shared_ptr<const Routine> general_routine(const AttentionProblem& problem) {
  return problem.is_backward ? portable(AttendGradient{problem.shape}) : portable(Attend{problem.shape});
}

int64_t elements_per_example(const AttentionShape& shape) { return int64_t{shape.steps} * shape.projected().pitch; }

// That keep cuDNN within 32-bit offsets. Turns take a multiple of 4, so that their lengths start at one of 16 bytes.
int examples_at_once(const AttentionShape& shape) {
  const auto most = static_cast<int>(kLargestCount / elements_per_example(shape));
  return most >= shape.batch ? shape.batch : most / 4 * 4;
}

Kernel prepare_cudnn(Device& device, const AttentionProblem& problem) {
  const AttentionShape& shape = problem.shape;
  const int at_once = examples_at_once(shape);
  const int64_t steps = int64_t{at_once} * shape.steps;
  const int64_t projected = steps * shape.projected().pitch * size_of(shape.type);
  const int64_t mixed = steps * shape.mixed().pitch * size_of(shape.type);
  const int64_t lengths = int64_t{at_once} * size_of(DType::i32);
  std::vector strides{projected, lengths, lengths, mixed, steps * shape.heads * size_of(DType::f32)};
  if (problem.is_backward) strides.insert(strides.end(), {mixed, projected});
  return in_turns(shape.batch, at_once, strides, [&](int examples) {
    AttentionProblem part = problem;
    part.shape.batch = examples;
    return device.prepare(part);
  });
}

class CudnnAttentionRoutine : public Routine {
 public:
  explicit CudnnAttentionRoutine(const AttentionProblem& problem) : problem_(problem) {}
  std::string name() const override { return problem_.is_backward ? "cuDNN attention gradient" : "cuDNN attention"; }

  Kernel prepare(Device& device) const override {
    return with_fallback(
        device, [&] { return prepare_cudnn(device, problem_); },
        [&device, problem = problem_] { return general_routine(problem)->prepare(device); });
  }

 private:
  AttentionProblem problem_;
};

class HopperGradientRoutine : public Routine {
 public:
  explicit HopperGradientRoutine(const AttentionShape& shape) : shape_(shape) {}
  std::string name() const override { return HopperAttendGradient::kName; }

  Kernel prepare(Device& device) const override {
    return with_fallback(
        device, [&] { return prepare_launches(device); },
        [&device, shape = shape_] {
          return CudnnAttentionRoutine({shape, true}).prepare(device);
        });
  }

 private:
  Kernel prepare_launches(Device& device) const {
    const std::array launches{prepare_launch(device, 0), prepare_launch(device, 1)};
    const auto run = [launches](Call call) {
      call.buffers.at[HopperAttendGradient::kNotesBuffer] = call.scratch;
      for (const Kernel& launch : launches) launch.run(call);
    };
    const auto load = [launches] {
      for (const Kernel& launch : launches) launch.load();
    };
    return {run, static_cast<size_t>(HopperAttendGradient{shape_, 0}.note_bytes()), load};
  }

  Kernel prepare_launch(Device& device, int for_keys) const {
    const HopperAttendGradient body{shape_, for_keys};
    KernelSource source = source_of(body, body.blocks(), HopperAttendGradient::kThreads);
    source.shared_bytes = body.shared_bytes();
    return device.prepare(source);
  }

  AttentionShape shape_;
};

bool suits_cudnn(const AttentionShape& shape, const GpuTraits& gpu) {
  return gpu.capability >= 80 && shape.type == DType::bf16 && shape.head_size % kPack == 0 && shape.head_size <= 128 &&
         shape.steps > 1;
}

}  // namespace

std::shared_ptr<const Routine> attention_routine(const AttentionProblem& problem, const GpuTraits& gpu) {
  if (examples_at_once(problem.shape) == 0) return general_routine(problem);
  // cuDNN's repeatable gradient passes all scores through memory.
  if (problem.is_backward && gpu.capability == 90 && problem.shape.type == DType::bf16 &&
      problem.shape.head_size == HopperAttendGradient::kTile)
    return std::make_shared<HopperGradientRoutine>(problem.shape);
  if (suits_cudnn(problem.shape, gpu)) return std::make_shared<CudnnAttentionRoutine>(problem);
  return general_routine(problem);
}

}  // namespace lockstep
