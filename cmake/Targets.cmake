function(lockstep_warnings target)
  target_compile_options(${target} PRIVATE -Wall -Wextra -Wpedantic -Wshadow $<$<BOOL:${LOCKSTEP_WERROR}>:-Werror>)
endfunction()

# Most of a build with sanitizers goes into headers, so it compiles each folder as one unit, with a precompiled header.
# Other builds compile each file alone, which suits ccache and clang-tidy.
function(lockstep_share_headers target)
  if(NOT LOCKSTEP_SANITIZE)
    return()
  endif()
  target_precompile_headers(${target} PRIVATE
    <algorithm> <chrono> <cmath> <deque> <filesystem> <functional> <map> <memory> <optional> <set> <span> <string>
    <variant> <vector> <fmt/format.h> ${ARGN})
  set_target_properties(${target} PROPERTIES UNITY_BUILD ON UNITY_BUILD_MODE GROUP)
  get_target_property(sources ${target} SOURCES)
  foreach(source ${sources})
    cmake_path(ABSOLUTE_PATH source OUTPUT_VARIABLE path)
    cmake_path(RELATIVE_PATH path BASE_DIRECTORY ${PROJECT_SOURCE_DIR})
    cmake_path(GET path PARENT_PATH folder)
    string(MAKE_C_IDENTIFIER ${folder} group)
    set_source_files_properties(${source} PROPERTIES UNITY_GROUP ${group})
  endforeach()
endfunction()

# One static library per top-level folder.
function(lockstep_library name)
  add_library(lockstep_${name} STATIC ${ARGN})
  target_compile_features(lockstep_${name} PUBLIC cxx_std_20)
  target_include_directories(lockstep_${name} PUBLIC $<BUILD_INTERFACE:${PROJECT_SOURCE_DIR}>)
  # Lets loops over a pack's lanes vectorize; results stay the same.
  target_compile_options(lockstep_${name} PRIVATE -fno-math-errno -fno-trapping-math)
  # Generic tuning copies a pack in halves, which stalls the vector load that follows. This needs no new instructions.
  if(CMAKE_SYSTEM_PROCESSOR STREQUAL x86_64)
    target_compile_options(lockstep_${name} PRIVATE -mtune=skylake-avx512)
  endif()
  lockstep_warnings(lockstep_${name})
  lockstep_share_headers(lockstep_${name})
endfunction()
