lockstep_library(kernels
  core/device.cpp
  core/files.cpp
  core/spec.cpp
  core/worker.cpp
  cpu/cpu_device.cpp
  joined/joined.cpp
  map/interpreter.cpp
  map/map.cpp
  matmul/blas.cpp
  matmul/matmul.cpp
  recurrence/planner.cpp
  recurrence/recurrence.cpp
)
target_link_libraries(lockstep_kernels PUBLIC fmt::fmt Threads::Threads PRIVATE BLAS::BLAS)

if(LOCKSTEP_HAS_CUDA)
  file(GLOB_RECURSE kernel_files CONFIGURE_DEPENDS *.cuh)
  add_custom_command(OUTPUT embedded_kernels.cpp
    COMMAND ${CMAKE_COMMAND} -DROOT=${PROJECT_SOURCE_DIR} "-DFILES=${kernel_files}" -DOUTPUT=embedded_kernels.cpp
            -P ${PROJECT_SOURCE_DIR}/cmake/EmbedKernels.cmake
    DEPENDS ${kernel_files} ${PROJECT_SOURCE_DIR}/cmake/EmbedKernels.cmake
    VERBATIM)
  target_sources(lockstep_kernels PRIVATE
    convolution/cudnn.cpp
    cuda/compiler.cpp
    cuda/cuda_device.cpp
    cuda/marked_range.cpp
    cuda/modules.cpp
    matmul/cublas.cpp
    embedded_kernels.cpp
  )
  target_link_libraries(lockstep_kernels PRIVATE CUDA::cudart CUDA::cublasLt ${nvrtc_LIBRARY} lockstep::cudnn)
else()
  target_sources(lockstep_kernels PRIVATE cpu/without_cuda.cpp)
endif()
