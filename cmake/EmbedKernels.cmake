# cmake -DROOT=... -DFILES=... -DOUTPUT=... -P EmbedKernels.cmake
# Writes the C++ file that hands the kernels' source to NVRTC.
set(entries "")
foreach(file IN LISTS FILES)
  file(READ ${file} text)
  file(RELATIVE_PATH name ${ROOT} ${file})
  string(APPEND entries "    {\"${name}\", R\"lockstep(${text})lockstep\"},\n")
endforeach()
file(WRITE ${OUTPUT} "#include \"kernels/cuda/compiler.hpp\"

std::span<const lockstep::EmbeddedFile> lockstep::embedded_kernel_files() {
  static constexpr EmbeddedFile kFiles[] = {
${entries}  };
  return kFiles;
}
")
