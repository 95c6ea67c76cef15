file(GLOB_RECURSE sources CONFIGURE_DEPENDS *.cpp)
lockstep_library(layers ${sources})
target_link_libraries(lockstep_layers PUBLIC lockstep_kernels PRIVATE ZLIB::ZLIB)
