find_package(GTest REQUIRED)
include(GoogleTest)

file(GLOB sources CONFIGURE_DEPENDS */*_test.cpp support/*.cpp)
list(FILTER sources EXCLUDE REGEX "/kernels/(cache|compile|refusal|tuner)_test.cpp$")  # they need CUDA
add_executable(lockstep_tests ${sources} recovery/runs.cpp)
if(LOCKSTEP_HAS_CUDA)
  target_sources(lockstep_tests PRIVATE kernels/cache_test.cpp kernels/compile_test.cpp kernels/tuner_test.cpp)
  # This test stands between the product and these calls.
  add_library(refusal_test OBJECT kernels/refusal_test.cpp)
  target_link_libraries(refusal_test PRIVATE lockstep::lockstep GTest::gtest CUDA::cudart lockstep::cudnn)
  target_compile_options(refusal_test PRIVATE -O0)
  lockstep_warnings(refusal_test)
  target_link_libraries(lockstep_tests PRIVATE refusal_test)
  foreach(call cudnnBackendCreateDescriptor cudnnBackendFinalize cudnnBackendExecute cudaLaunchKernelExC
               cudaOccupancyMaxActiveClusters cudaOccupancyMaxActiveBlocksPerMultiprocessor)
    target_link_options(lockstep_tests PRIVATE LINKER:--wrap=${call})
  endforeach()
endif()
target_link_libraries(lockstep_tests PRIVATE lockstep::lockstep GTest::gtest_main nlohmann_json::nlohmann_json ZLIB::ZLIB
                      PkgConfig::lockstep_images)

# The tests start these under mpirun.
add_executable(rank_scenarios comm/rank_scenarios.cpp)
target_link_libraries(rank_scenarios PRIVATE lockstep::lockstep)
add_executable(train_in_turn comm/train_in_turn.cpp)
target_link_libraries(train_in_turn PRIVATE lockstep::lockstep)
add_executable(own_loop train/own_loop.cpp)
target_link_libraries(own_loop PRIVATE lockstep::lockstep)
add_executable(fault_scenarios recovery/fault_scenarios.cpp)
target_link_libraries(fault_scenarios PRIVATE lockstep::lockstep MPI::MPI_CXX)
add_executable(launch_scenarios recovery/launch_scenarios.cpp ${PROJECT_SOURCE_DIR}/launch/cli/doctor.cpp)
target_compile_definitions(launch_scenarios PRIVATE LOCKSTEP_VERSION="${PROJECT_VERSION}")
target_link_libraries(launch_scenarios PRIVATE lockstep::lockstep MPI::MPI_CXX nlohmann_json::nlohmann_json)

# The checks in outside/ start this.
add_executable(own_layers export/own_layers.cpp export/own_models.cpp)
target_link_libraries(own_layers PRIVATE lockstep::lockstep)

add_executable(print_plan plans/print_plan.cpp)
target_link_libraries(print_plan PRIVATE lockstep::lockstep)

foreach(target lockstep_tests own_layers own_loop print_plan rank_scenarios train_in_turn fault_scenarios
               launch_scenarios)
  lockstep_warnings(${target})
  # Optimizing the tests' own code would take far longer than it saves.
  target_compile_options(${target} PRIVATE -O0)
endforeach()
lockstep_share_headers(lockstep_tests <gtest/gtest.h> <lockstep/lockstep.hpp>)
add_dependencies(lockstep_tests lockstep rank_scenarios train_in_turn fault_scenarios launch_scenarios encoder_decoder
  spirals own_loop gan)

# The tests preload this, ahead of any sanitizer's library.
add_library(failing_disk MODULE recovery/failing_disk.cpp)
lockstep_warnings(failing_disk)
target_compile_options(failing_disk PRIVATE -fno-sanitize=all)
target_link_options(failing_disk PRIVATE -fno-sanitize=all)
target_link_libraries(failing_disk PRIVATE ${CMAKE_DL_LIBS})
add_dependencies(lockstep_tests failing_disk)

gtest_discover_tests(lockstep_tests
  WORKING_DIRECTORY ${PROJECT_SOURCE_DIR}
  DISCOVERY_MODE PRE_TEST
  DISCOVERY_TIMEOUT 60
  NO_PRETTY_VALUES
  PROPERTIES TIMEOUT 300)
