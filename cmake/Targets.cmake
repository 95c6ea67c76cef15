function(lockstep_warnings target)
  target_compile_options(${target} PRIVATE -Wall -Wextra -Wpedantic -Wshadow $<$<BOOL:${LOCKSTEP_WERROR}>:-Werror>)
endfunction()

# Most of a build with sanitizers goes into parsing these. Other builds do without, which suits ccache and clang-tidy.
function(lockstep_precompile target)
  if(LOCKSTEP_SANITIZE)
    target_precompile_headers(${target} PRIVATE
      <algorithm> <chrono> <cmath> <deque> <filesystem> <functional> <map> <memory> <optional> <set> <span> <string>
      <variant> <vector> <fmt/format.h> ${ARGN})
  endif()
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
  lockstep_precompile(lockstep_${name})
endfunction()
