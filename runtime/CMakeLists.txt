file(GLOB_RECURSE sources CONFIGURE_DEPENDS *.cpp)
lockstep_library(runtime ${sources})
target_link_libraries(lockstep_runtime
  PUBLIC lockstep_layers lockstep_comm
  PRIVATE Boost::headers nlohmann_json::nlohmann_json ZLIB::ZLIB PkgConfig::lockstep_hdf5 PkgConfig::lockstep_minizip
          PkgConfig::lockstep_images PkgConfig::lockstep_unicode PkgConfig::lockstep_expressions
          ${lockstep_filters_LINK_LIBRARIES})
# Headers only, so the installed package does not need them.
find_path(PROTOZERO_INCLUDE_DIR protozero/pbf_writer.hpp REQUIRED)
find_path(FAST_FLOAT_INCLUDE_DIR fast_float/fast_float.h REQUIRED)
target_include_directories(lockstep_runtime SYSTEM PRIVATE ${FAST_FLOAT_INCLUDE_DIR} ${PROTOZERO_INCLUDE_DIR})
