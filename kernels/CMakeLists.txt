lockstep_library(kernels
  attention/attention.cpp
  convolution/convolution.cpp
  convolution/tiles.cpp
  convolution/unfolded.cpp
  core/cards.cpp
  core/device.cpp
  core/spec.cpp
  core/turns.cpp
  devices/cpu_device.cpp
  fallback/fallback.cpp
  joined/joined.cpp
  map/interpreter.cpp
  map/map.cpp
  matmul/blas.cpp
  matmul/matmul.cpp
  recurrence/planner.cpp
  recurrence/recurrence.cpp
  system/files.cpp
  system/host_memory.cpp
  system/read_errors.cpp
  system/warnings.cpp
  system/worker.cpp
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
    attention/cudnn.cpp
    convolution/candidates.cpp
    convolution/cudnn.cpp
    cuda/cache.cpp
    cuda/compiler.cpp
    devices/cuda_device.cpp
    cuda/marked_range.cpp
    cuda/modules.cpp
    cuda/parsing_turn.cpp
    cuda/tensor_map.cpp
    cuda/tuner.cpp
    matmul/cublas.cpp
    embedded_kernels.cpp
  )
  target_link_libraries(lockstep_kernels PRIVATE CUDA::cudart CUDA::cublasLt ${nvrtc_LIBRARY} lockstep::cudnn)
  include(${PROJECT_SOURCE_DIR}/cmake/CudnnFrontend.cmake)
  # It runs only while a step is planned, and optimizing it would take a minute.
  set_source_files_properties(attention/cudnn.cpp PROPERTIES
    COMPILE_OPTIONS "-O0;-isystem${cudnn_frontend_headers}" COMPILE_DEFINITIONS CUDNN_FRONTEND_SKIP_JSON_LIB)
else()
  target_sources(lockstep_kernels PRIVATE devices/without_cuda.cpp)
endif()
