include(GNUInstallDirs)
include(CMakePackageConfigHelpers)

set(package_dir ${CMAKE_INSTALL_LIBDIR}/cmake/clarinet)
set(libraries clarinet)
if(CLARINET_BUILD_TOOLS)
  list(APPEND libraries clarinet_io clarinet_onnx)
  set_target_properties(clarinet_io PROPERTIES EXPORT_NAME io)
  set_target_properties(clarinet_onnx PROPERTIES EXPORT_NAME onnx)
  set_target_properties(run_model import_onnx PROPERTIES INSTALL_RPATH $ORIGIN/../${CMAKE_INSTALL_LIBDIR})
  install(TARGETS run_model import_onnx)
endif()

# One export for each library, so that a program needs only the dependencies of those that it uses.
foreach(library IN LISTS libraries)
  install(TARGETS ${library} EXPORT ${library} INCLUDES DESTINATION ${CMAKE_INSTALL_INCLUDEDIR})
  install(EXPORT ${library} NAMESPACE clarinet:: DESTINATION ${package_dir} FILE ${library}-targets.cmake)
endforeach()
install(DIRECTORY include/ TYPE INCLUDE)
install(FILES ${generated_dir}/clarinet/model_generated.h DESTINATION ${CMAKE_INSTALL_INCLUDEDIR}/clarinet)
install(FILES ${schema} DESTINATION ${CMAKE_INSTALL_DATADIR}/clarinet)

write_basic_package_version_file(clarinet-config-version.cmake COMPATIBILITY SameMinorVersion)
install(FILES cmake/clarinet-config.cmake ${PROJECT_BINARY_DIR}/clarinet-config-version.cmake
        DESTINATION ${package_dir})

set(CPACK_GENERATOR DEB TGZ)
set(CPACK_STRIP_FILES ON)
set(CPACK_PACKAGE_CONTACT "The clarinet project")
set(CPACK_DEBIAN_FILE_NAME DEB-DEFAULT)
set(CPACK_DEBIAN_PACKAGE_SHLIBDEPS ON)
# The commands need a driver, and programs that link the libraries need the rest.
set(CPACK_DEBIAN_PACKAGE_RECOMMENDS "pocl-opencl-icd | opencl-icd, ocl-icd-opencl-dev, libflatbuffers-dev, \
flatbuffers-compiler, libspdlog-dev, pkg-config, libstb-dev, libexif-dev, libzip-dev, libwebp-dev, libtiff-dev, \
libonnx-dev, libprotobuf-dev")
include(CPack)
