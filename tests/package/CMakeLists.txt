# A project outside Lockstep. run.sh builds it against the installed package, and with FetchContent.
cmake_minimum_required(VERSION 3.22)
project(outside LANGUAGES CXX)

if(LOCKSTEP_GIT_URL)
  include(FetchContent)
  FetchContent_Declare(lockstep GIT_REPOSITORY ${LOCKSTEP_GIT_URL} GIT_TAG ${LOCKSTEP_GIT_TAG})
  FetchContent_MakeAvailable(lockstep)
else()
  find_package(lockstep 0.1 REQUIRED)
endif()

add_executable(outside outside.cpp)
target_link_libraries(outside PRIVATE lockstep::lockstep)
