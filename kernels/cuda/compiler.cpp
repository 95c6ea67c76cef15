#include "kernels/cuda/compiler.hpp"

#include <fmt/format.h>
#include <nvrtc.h>

#include <algorithm>
#include <vector>

#include "kernels/cuda/cache.hpp"
#include "kernels/cuda/check.hpp"
#include "kernels/cuda/parsing_turn.hpp"

namespace lockstep {
namespace {

const char* status_text(nvrtcResult status) { return nvrtcGetErrorString(status); }
nvrtcResult destroy_program(nvrtcProgram program) { return nvrtcDestroyProgram(&program); }

std::string program_text(const KernelSource& source) {
  return fmt::format(
      "#define LOCKSTEP_BODY {}\n#define LOCKSTEP_HEADER \"{}\"\n#define LOCKSTEP_KERNEL {}\n"
      "#define LOCKSTEP_MAPS {}\n"
      "#define LOCKSTEP_THREADS {}\n#define LOCKSTEP_WORDS {}U\n#include \"kernels/cuda/entry.cuh\"\n",
      source.name + source.parts, source.header, entry_name(source), source.maps.size(),
      fmt::format("{}{}", source.threads, source.fills_multiprocessor ? ", 1" : ""), fmt::join(source.words, "U,"));
}

std::string name_of(CompileTarget target) {
  return fmt::format("{}_{}{}", target.is_ptx ? "compute" : "sm", target.capability,
                     target.capability == 90 ? "a" : "");
}

// A guess at the time that it takes to compile. Kernels that work in shared memory are the long ones.
size_t length_of(const KernelSource& source) {
  constexpr size_t kLong = size_t{1} << 20U;
  return (source.shared_bytes > 0 ? kLong : 0) + source.parts.size();
}

// NVRTC first calls this once it has parsed the program.
int end_turn(void* turn, void* /*reserved*/) {
  static_cast<ParsingTurn*>(turn)->end();
  return 0;
}

// Changes with the compiler and with any kernel file.
size_t toolchain_hash() {
  int major = 0;
  int minor = 0;
  LOCKSTEP_CHECK(nvrtcVersion(&major, &minor));
  std::string all = fmt::format("{}.{}", major, minor);
  for (const EmbeddedFile& file : embedded_kernel_files()) all += file.text;
  return std::hash<std::string>{}(all);
}

}  // namespace

std::string entry_name(const KernelSource& source) { return "lockstep_" + source.name; }

CompileTarget target_for(int planned, int real) {
  int count = 0;
  LOCKSTEP_CHECK(nvrtcGetNumSupportedArchs(&count));
  std::vector<int> known(count);
  LOCKSTEP_CHECK(nvrtcGetSupportedArchs(known.data()));
  std::erase_if(known, [&](int capability) { return capability > planned; });
  const int newest = known.empty() ? planned : std::ranges::max(known);
  return {newest, newest != real};
}

std::string compile_kernel(const KernelSource& source, CompileTarget target) {
  std::vector<const char*> paths;
  std::vector<const char*> texts;
  for (const EmbeddedFile& file : embedded_kernel_files()) {
    paths.push_back(file.path);
    texts.push_back(file.text);
  }
  Owned<nvrtcProgram, destroy_program> program;
  LOCKSTEP_CHECK(nvrtcCreateProgram(out(program), program_text(source).c_str(), "kernel.cu",
                                    static_cast<int>(paths.size()), texts.data(), paths.data()));
  const std::string architecture = "-arch=" + name_of(target);
  const std::vector<const char*> options = {architecture.c_str(), "-std=c++20", "-default-device", "-minimal",
                                            "-no-source-include"};
  ParsingTurn turn(length_of(source));
  LOCKSTEP_CHECK(nvrtcSetFlowCallback(program.get(), end_turn, &turn));
  size_t size = 0;
  if (nvrtcCompileProgram(program.get(), static_cast<int>(options.size()), options.data()) != NVRTC_SUCCESS) {
    LOCKSTEP_CHECK(nvrtcGetProgramLogSize(program.get(), &size));
    std::string log(size, '\0');
    LOCKSTEP_CHECK(nvrtcGetProgramLog(program.get(), log.data()));
    fail("kernel {} does not compile:\n{}", source.name, log.c_str());
  }
  const auto code_size = target.is_ptx ? nvrtcGetPTXSize : nvrtcGetCUBINSize;
  const auto get_code = target.is_ptx ? nvrtcGetPTX : nvrtcGetCUBIN;
  LOCKSTEP_CHECK(code_size(program.get(), &size));
  std::string code(size, '\0');
  LOCKSTEP_CHECK(get_code(program.get(), code.data()));
  return code;
}

std::string compile_kernel_cached(const KernelSource& source, CompileTarget target) {
  static const size_t toolchain = toolchain_hash();
  const std::string entry =
      fmt::format("{}-{}-{:016x}-{:016x}.{}", source.name, target.capability, toolchain,
                  std::hash<std::string>{}(program_text(source)), target.is_ptx ? "ptx" : "cubin");
  if (auto kept = read_from_cache(entry)) return *std::move(kept);
  std::string code = compile_kernel(source, target);
  write_to_cache(entry, code);
  return code;
}

}  // namespace lockstep
