#include "kernels/cuda/compiler.hpp"

#include <fmt/format.h>
#include <nvrtc.h>

#include <cstdlib>
#include <filesystem>
#include <vector>

#include "kernels/core/files.hpp"
#include "kernels/cuda/check.hpp"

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

std::filesystem::path cache_folder() {
  if (const char* cache = std::getenv("XDG_CACHE_HOME")) return std::filesystem::path(cache) / "lockstep";
  if (const char* home = std::getenv("HOME")) return std::filesystem::path(home) / ".cache" / "lockstep";
  return {};
}

void write_to_cache(const std::filesystem::path& path, const std::string& content) {
  try {
    std::filesystem::create_directories(path.parent_path());
    write_file(path, content);
  } catch (const std::exception&) {  // NOLINT(bugprone-empty-catch)
    // A home folder that is full or read-only, as on many clusters, only costs the next start some time.
  }
}

std::string entry_name(const KernelSource& source) { return "lockstep_" + source.name; }

std::string compile_kernel(const KernelSource& source, int capability) {
  std::vector<const char*> paths;
  std::vector<const char*> texts;
  for (const EmbeddedFile& file : embedded_kernel_files()) {
    paths.push_back(file.path);
    texts.push_back(file.text);
  }
  Owned<nvrtcProgram, destroy_program> program;
  LOCKSTEP_CHECK(nvrtcCreateProgram(out(program), program_text(source).c_str(), "kernel.cu",
                                    static_cast<int>(paths.size()), texts.data(), paths.data()));
  const std::string target = fmt::format("-arch=sm_{}{}", capability, capability == 90 ? "a" : "");
  const std::vector<const char*> options = {target.c_str(), "-std=c++20", "-default-device", "-minimal",
                                            "-no-source-include"};
  size_t size = 0;
  if (nvrtcCompileProgram(program.get(), static_cast<int>(options.size()), options.data()) != NVRTC_SUCCESS) {
    LOCKSTEP_CHECK(nvrtcGetProgramLogSize(program.get(), &size));
    std::string log(size, '\0');
    LOCKSTEP_CHECK(nvrtcGetProgramLog(program.get(), log.data()));
    fail("kernel {} does not compile:\n{}", source.name, log.c_str());
  }
  LOCKSTEP_CHECK(nvrtcGetCUBINSize(program.get(), &size));
  std::string code(size, '\0');
  LOCKSTEP_CHECK(nvrtcGetCUBIN(program.get(), code.data()));
  return code;
}

std::string compile_kernel_cached(const KernelSource& source, int capability) {
  static const size_t toolchain = toolchain_hash();
  const std::filesystem::path folder = cache_folder();
  if (folder.empty()) return compile_kernel(source, capability);
  const auto path = folder / fmt::format("{}-{}-{:016x}-{:016x}.cubin", source.name, capability, toolchain,
                                         std::hash<std::string>{}(program_text(source)));
  std::error_code ignored;
  if (std::filesystem::exists(path, ignored)) return read_file(path);
  std::string code = compile_kernel(source, capability);
  write_to_cache(path, code);
  return code;
}

}  // namespace lockstep
