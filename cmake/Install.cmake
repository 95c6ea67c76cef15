# `cmake --install`, and `cpack` for a .deb.
include(CMakePackageConfigHelpers)
include(GNUInstallDirs)

set(package_folder ${CMAKE_INSTALL_LIBDIR}/cmake/lockstep)
set_target_properties(lockstep_launch PROPERTIES EXPORT_NAME lockstep)
# CUDA's libraries are often outside the loader's path. One path for both trees spares the built program the padding
# that CMake would add to it, which makes the loader search the current folder.
set_target_properties(lockstep PROPERTIES INSTALL_RPATH_USE_LINK_PATH ON BUILD_WITH_INSTALL_RPATH ON)

install(TARGETS lockstep)
install(TARGETS lockstep_kernels lockstep_comm lockstep_layers lockstep_runtime lockstep_launch
  EXPORT lockstep_targets
  INCLUDES DESTINATION ${CMAKE_INSTALL_INCLUDEDIR} ${CMAKE_INSTALL_INCLUDEDIR}/lockstep)
install(CODE "set(source_folder [[${PROJECT_SOURCE_DIR}]])
  set(include_folder [[${CMAKE_INSTALL_INCLUDEDIR}]])")
install(SCRIPT cmake/InstallHeaders.cmake)
install(PROGRAMS launch/train.sbatch DESTINATION ${CMAKE_INSTALL_DATADIR}/lockstep)
install(FILES launch/hostfile.example DESTINATION ${CMAKE_INSTALL_DATADIR}/lockstep)
install(FILES README.md DESTINATION ${CMAKE_INSTALL_DOCDIR})
install(DIRECTORY docs examples DESTINATION ${CMAKE_INSTALL_DOCDIR} PATTERN *.npy EXCLUDE)

install(EXPORT lockstep_targets NAMESPACE lockstep:: FILE lockstepTargets.cmake DESTINATION ${package_folder})
configure_file(cmake/lockstepConfig.cmake.in lockstepConfig.cmake @ONLY)
write_basic_package_version_file(lockstepConfigVersion.cmake COMPATIBILITY SameMinorVersion)
install(FILES
  ${PROJECT_BINARY_DIR}/lockstepConfig.cmake ${PROJECT_BINARY_DIR}/lockstepConfigVersion.cmake cmake/Dependencies.cmake
  DESTINATION ${package_folder})

set(CPACK_GENERATOR DEB)
set(CPACK_STRIP_FILES ON)
set(CPACK_PACKAGE_CONTACT "The Lockstep authors")
set(CPACK_PACKAGE_DESCRIPTION_SUMMARY "Data-parallel training of neural networks")
set(CPACK_DEBIAN_FILE_NAME DEB-DEFAULT)
set(CPACK_DEBIAN_PACKAGE_SECTION science)
set(CPACK_DEBIAN_PACKAGE_SHLIBDEPS ON)
# The build's list of packages also gives the plugins that HDF5 loads, which no linker sees, and the headers.
file(READ launch/setup.sh packages)
set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS launch/setup.sh)
string(REGEX MATCH "build_packages=\\([^)]*" packages "${packages}")
string(REGEX MATCHALL "hdf5-filter-[^ \n]+" plugins "${packages}")
string(REGEX MATCHALL "[^ \n]+-dev" headers "${packages}")
string(JOIN ", " CPACK_DEBIAN_PACKAGE_DEPENDS openmpi-bin ${plugins})
if(LOCKSTEP_HAS_CUDA)
  # dpkg-shlibdeps finds nothing for these, wherever they came from. The names are those of NVIDIA's repository.
  set(cuda ${CUDAToolkit_VERSION_MAJOR}-${CUDAToolkit_VERSION_MINOR})
  string(APPEND CPACK_DEBIAN_PACKAGE_DEPENDS ", cuda-cudart-${cuda}, cuda-nvrtc-${cuda}, libcublas-${cuda}, "
    "libcudnn9-cuda-${CUDAToolkit_VERSION_MAJOR}, libnccl2")
endif()
# For building against the library.
string(JOIN ", " CPACK_DEBIAN_PACKAGE_RECOMMENDS cmake pkg-config ${headers})
include(CPack)
