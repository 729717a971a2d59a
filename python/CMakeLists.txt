find_package(Python 3.11 REQUIRED COMPONENTS Interpreter Development.Module ${SKBUILD_SABI_COMPONENT})
execute_process(COMMAND ${Python_EXECUTABLE} -m nanobind --cmake_dir OUTPUT_VARIABLE nanobind_ROOT
                OUTPUT_STRIP_TRAILING_WHITESPACE)
find_package(nanobind CONFIG REQUIRED)

file(GLOB binding_sources CONFIGURE_DEPENDS binding/*.cpp)
nanobind_add_module(_core STABLE_ABI NB_SUPPRESS_WARNINGS ${binding_sources})
clarinet_warnings(_core)
target_link_libraries(_core PRIVATE clarinet::io clarinet::onnx)

# The build folder holds the whole package, so PYTHONPATH=build/python uses it with no installation.
set(package ${CMAKE_CURRENT_BINARY_DIR}/clarinet)
set_target_properties(_core PROPERTIES LIBRARY_OUTPUT_DIRECTORY ${package})
file(MAKE_DIRECTORY ${package})
file(GLOB package_files CONFIGURE_DEPENDS RELATIVE ${CMAKE_CURRENT_SOURCE_DIR}/clarinet clarinet/*)
foreach(name IN LISTS package_files)
  file(CREATE_LINK ${CMAKE_CURRENT_SOURCE_DIR}/clarinet/${name} ${package}/${name} SYMBOLIC)
endforeach()
nanobind_add_stub(stubs MODULE clarinet._core OUTPUT ${package}/_core.pyi PYTHON_PATH ${CMAKE_CURRENT_BINARY_DIR}
                  DEPENDS _core)

file(CREATE_LINK ${PROJECT_BINARY_DIR}/bin ${package}/bin SYMBOLIC)
file(CREATE_LINK ${PROJECT_BINARY_DIR}/integrations ${package}/lib SYMBOLIC)

if(SKBUILD)
  set_target_properties(_core PROPERTIES INSTALL_RPATH $ORIGIN/lib)
  install(TARGETS _core DESTINATION .)
  install(FILES ${package}/_core.pyi DESTINATION .)
endif()
