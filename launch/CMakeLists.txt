lockstep_library(launch
  job/data_keys.cpp
  job/fitted.cpp
  job/held_out.cpp
  job/job_file.cpp
  job/job_yaml.cpp
  job/read_data.cpp
  job/read_images.cpp
  job/read_model.cpp
  job/read_recipe.cpp
  job/read_token_corpus.cpp
  job/read_training.cpp
  job/run_record.cpp
  job/section.cpp
  job/starter/array_draft.cpp
  job/starter/features.cpp
  job/starter/head.cpp
  job/starter/image_job.cpp
  job/starter/job_text.cpp
  job/starter/profile.cpp
  job/starter/starter_job.cpp
  job/starter/table_draft.cpp
  job/starter/target.cpp
  job/starter/weights.cpp
  job/starter/wording.cpp
  job/trained_model.cpp
  run_ranks.cpp
)
target_include_directories(lockstep_launch PUBLIC $<BUILD_INTERFACE:${PROJECT_SOURCE_DIR}/include>)
target_link_libraries(lockstep_launch PUBLIC lockstep_runtime PRIVATE Boost::headers yaml-cpp::yaml-cpp)
add_library(lockstep::lockstep ALIAS lockstep_launch)

add_executable(lockstep
  cli/arguments.cpp
  cli/commands.cpp
  cli/doctor.cpp
  cli/main.cpp
  cli/mpirun.cpp
  cli/output_relay.cpp
  cli/outputs.cpp
  cli/overrides.cpp
  cli/run_commands.cpp
  cli/scale.cpp
  cli/supervisor.cpp
)
target_compile_definitions(lockstep PRIVATE LOCKSTEP_VERSION="${PROJECT_VERSION}")
target_link_libraries(lockstep PRIVATE lockstep::lockstep Boost::program_options nlohmann_json::nlohmann_json yaml-cpp::yaml-cpp)
set_target_properties(lockstep PROPERTIES RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR})
lockstep_warnings(lockstep)
