find_package(GTest REQUIRED)
include(GoogleTest)

add_executable(lockstep_tests
  comm/buckets_test.cpp
  comm/ranks_test.cpp
  conformance/stored_test.cpp
  kernels/cards_test.cpp
  kernels/exponential_test.cpp
  kernels/host_memory_test.cpp
  kernels/random_test.cpp
  kernels/sharding_test.cpp
  launch/bad_input_test.cpp
  launch/classes_test.cpp
  launch/commands_test.cpp
  launch/overwriting_test.cpp
  launch/own_job_file_test.cpp
  layers/batch_norm_test.cpp
  layers/dropout_test.cpp
  layers/fused_paths_test.cpp
  layers/gradient_test.cpp
  layers/loss_test.cpp
  layers/recurrent_test.cpp
  layers/resnet_test.cpp
  layers/transformer_test.cpp
  recovery/changed_file_test.cpp
  recovery/cluster_test.cpp
  recovery/deadline_test.cpp
  recovery/failing_disk_test.cpp
  recovery/fault_test.cpp
  recovery/folder_test.cpp
  recovery/fuzz_test.cpp
  recovery/hangup_test.cpp
  recovery/launch_test.cpp
  recovery/lost_folder_test.cpp
  recovery/read_error_test.cpp
  recovery/resume_test.cpp
  recovery/runs.cpp
  recovery/signal_test.cpp
  recovery/steering_test.cpp
  recovery/tuning_test.cpp
  runtime/corpus_test.cpp
  runtime/evaluation_test.cpp
  runtime/formats_test.cpp
  runtime/images_test.cpp
  runtime/loader_test.cpp
  runtime/numbers_test.cpp
  runtime/pipeline_test.cpp
  runtime/program_test.cpp
  runtime/progress_test.cpp
  runtime/table_test.cpp
  runtime/targets_test.cpp
  runtime/token_file_test.cpp
  runtime/training_test.cpp
  scaling/exchange_test.cpp
  scaling/scale_test.cpp
  scaling/schedule_test.cpp
  support/backend.cpp
  support/checks.cpp
  support/probe.cpp
  support/process.cpp
  support/scratch.cpp
  support/training.cpp
)
if(LOCKSTEP_HAS_CUDA)
  target_sources(lockstep_tests PRIVATE kernels/cache_test.cpp kernels/compile_test.cpp)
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
add_executable(fault_scenarios recovery/fault_scenarios.cpp)
target_link_libraries(fault_scenarios PRIVATE lockstep::lockstep MPI::MPI_CXX)
add_executable(launch_scenarios recovery/launch_scenarios.cpp ${PROJECT_SOURCE_DIR}/launch/cli/doctor.cpp)
target_compile_definitions(launch_scenarios PRIVATE LOCKSTEP_VERSION="${PROJECT_VERSION}")
target_link_libraries(launch_scenarios PRIVATE lockstep::lockstep MPI::MPI_CXX nlohmann_json::nlohmann_json)

foreach(target lockstep_tests rank_scenarios train_in_turn fault_scenarios launch_scenarios)
  lockstep_warnings(${target})
  # Optimizing the tests' own code would take far longer than it saves.
  target_compile_options(${target} PRIVATE -O0)
endforeach()
add_dependencies(lockstep_tests lockstep rank_scenarios train_in_turn fault_scenarios launch_scenarios encoder_decoder
  spirals)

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
