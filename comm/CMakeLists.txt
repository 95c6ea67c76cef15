lockstep_library(comm
  abort.cpp
  buckets.cpp
  cores.cpp
  crew.cpp
  emulated_communicator.cpp
  environment.cpp
  heartbeat.cpp
  launcher.cpp
  mpi_communicator.cpp
  nvlink.cpp
  rank.cpp
  schedule.cpp
  timing.cpp
  watchdog.cpp
  world.cpp
)
target_link_libraries(lockstep_comm PUBLIC lockstep_kernels PRIVATE MPI::MPI_CXX ${CMAKE_DL_LIBS})

if(LOCKSTEP_HAS_CUDA)
  target_sources(lockstep_comm PRIVATE nccl_communicator.cpp)
  target_link_libraries(lockstep_comm PRIVATE CUDA::cudart lockstep::nccl)
else()
  target_sources(lockstep_comm PRIVATE without_nccl.cpp)
endif()
