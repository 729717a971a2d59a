include(GNUInstallDirs)
include(CMakePackageConfigHelpers)

set(package_dir ${CMAKE_INSTALL_LIBDIR}/cmake/clarinet)
set(libraries clarinet)
if(CLARINET_BUILD_TOOLS)
  list(APPEND libraries clarinet_io clarinet_onnx clarinet_c)
  set_target_properties(run_model import_onnx PROPERTIES INSTALL_RPATH $ORIGIN/../${CMAKE_INSTALL_LIBDIR})
  install(TARGETS run_model import_onnx)
endif()
if(TARGET clarinet_ort)
  set_target_properties(clarinet_ort PROPERTIES INSTALL_RPATH $ORIGIN)
  install(TARGETS clarinet_ort DESTINATION ${CMAKE_INSTALL_LIBDIR})
endif()
set_target_properties(${libraries} PROPERTIES INSTALL_RPATH $ORIGIN)
# A wheel cannot hold links.
if(SKBUILD)
  set(links LIBRARY NAMELINK_SKIP)
  find_path(FLATBUFFERS_HEADERS flatbuffers/flatbuffers.h REQUIRED)
  install(DIRECTORY ${FLATBUFFERS_HEADERS}/flatbuffers TYPE INCLUDE)
endif()

# One export for each library, so that a program needs only the dependencies of those that it uses.
foreach(library IN LISTS libraries)
  install(TARGETS ${library} EXPORT ${library} ${links} INCLUDES DESTINATION ${CMAKE_INSTALL_INCLUDEDIR})
  install(EXPORT ${library} NAMESPACE clarinet:: DESTINATION ${package_dir} FILE ${library}-targets.cmake)
endforeach()
install(DIRECTORY include/ TYPE INCLUDE)
install(FILES ${generated_dir}/clarinet/model_generated.h DESTINATION ${CMAKE_INSTALL_INCLUDEDIR}/clarinet)
install(FILES ${schema} DESTINATION ${CMAKE_INSTALL_DATADIR}/clarinet)

write_basic_package_version_file(clarinet-config-version.cmake COMPATIBILITY SameMinorVersion)
configure_file(cmake/clarinet-config.cmake clarinet-config.cmake @ONLY)
install(FILES ${PROJECT_BINARY_DIR}/clarinet-config.cmake ${PROJECT_BINARY_DIR}/clarinet-config-version.cmake
        DESTINATION ${package_dir})

set(CPACK_GENERATOR DEB TGZ)
set(CPACK_STRIP_FILES ON)
set(CPACK_PACKAGE_CONTACT "The clarinet project")
set(CPACK_DEBIAN_FILE_NAME DEB-DEFAULT)
set(CPACK_DEBIAN_PACKAGE_SHLIBDEPS ON)
# The commands need a driver, and the builder's header needs FlatBuffers'.
set(CPACK_DEBIAN_PACKAGE_RECOMMENDS "pocl-opencl-icd | opencl-icd, libflatbuffers-dev")
include(CPack)
