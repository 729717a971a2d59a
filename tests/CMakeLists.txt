find_package(doctest REQUIRED)
find_package(nlohmann_json REQUIRED)
find_package(Protobuf REQUIRED)
find_package(ONNX REQUIRED)
find_package(PkgConfig REQUIRED)
pkg_check_modules(stb REQUIRED IMPORTED_TARGET stb)

file(GLOB test_sources CONFIGURE_DEPENDS harness/*.cpp base/*.cpp cl/*.cpp ops/*.cpp runtime/*.cpp tools/*.cpp)
add_executable(clarinet_tests ${test_sources})
clarinet_internal_target(clarinet_tests <doctest/doctest.h>)
set_source_files_properties(harness/main.cpp PROPERTIES SKIP_PRECOMPILE_HEADERS ON)
# The tests spend their time in the library and the driver, so optimising them would only slow the build.
target_compile_options(clarinet_tests PRIVATE -O0)

target_link_libraries(clarinet_tests PRIVATE clarinet_objects clarinet::io clarinet::onnx doctest::doctest
                                             nlohmann_json::nlohmann_json onnx_proto PkgConfig::stb)
add_dependencies(clarinet_tests run_model import_onnx classify stream)

# One process for each test case, since PoCL builds programs in parallel only across processes.
include(doctest)
doctest_discover_tests(clarinet_tests WORKING_DIRECTORY ${PROJECT_SOURCE_DIR} PROPERTIES SKIP_REGULAR_EXPRESSION "SKIPPED:")


add_library(posing_device MODULE devices/posing_device.cpp)
clarinet_warnings(posing_device)
target_link_libraries(posing_device PRIVATE OpenCL::Headers ${CMAKE_DL_LIBS})
# Python loads OpenCL privately, where dlsym() would not find it.
target_link_libraries(posing_device PRIVATE -Wl,--no-as-needed OpenCL::OpenCL)

add_executable(onnx_node_tests onnx_node_tests.cpp)
clarinet_internal_target(onnx_node_tests)
target_link_libraries(onnx_node_tests PRIVATE clarinet::onnx)

add_executable(operators_page operators_page.cpp)
clarinet_internal_target(operators_page)
target_link_libraries(operators_page PRIVATE clarinet_objects clarinet::onnx)
add_test(NAME "docs/operators.md is current"
         COMMAND sh -c "\"$0\" | diff \"$1\" -" $<TARGET_FILE:operators_page> ${PROJECT_SOURCE_DIR}/docs/operators.md)
foreach(version 1 2)
  add_test(NAME "the schema conforms to format version ${version}"
           COMMAND flatbuffers::flatc --conform ${CMAKE_CURRENT_SOURCE_DIR}/stored/version${version}.fbs ${schema})
endforeach()

add_test(NAME "includes point upward" COMMAND ${PROJECT_SOURCE_DIR}/scripts/check_includes)
add_test(NAME "the public headers stand alone" WORKING_DIRECTORY ${PROJECT_SOURCE_DIR}/include
         COMMAND ${CMAKE_CXX_COMPILER} -std=c++20 -I. -fsyntax-only -xc++ clarinet/session.hpp clarinet/io.hpp
                 clarinet/coco.hpp clarinet/onnx.hpp clarinet/frames.hpp clarinet/compare.hpp)

if(CLARINET_BUILD_PYTHON)
  add_test(NAME "the Python package" COMMAND ${Python_EXECUTABLE} -m pytest -q tests/python
           WORKING_DIRECTORY ${PROJECT_SOURCE_DIR})
  set_tests_properties("the Python package" PROPERTIES
                       ENVIRONMENT "PYTHONPATH=${PROJECT_BINARY_DIR}/python;CLARINET_BIN=${PROJECT_BINARY_DIR}/bin")
endif()

# scripts/fuzz builds this, with a compiler that has libFuzzer.
add_executable(fuzz_readers EXCLUDE_FROM_ALL fuzz/fuzz_readers.cpp)
clarinet_warnings(fuzz_readers)
target_link_libraries(fuzz_readers PRIVATE clarinet::io clarinet::onnx)
target_link_options(fuzz_readers PRIVATE -fsanitize=fuzzer)

# Each piece of C++ in the manual is a whole source file.
file(GLOB pages CONFIGURE_DEPENDS ${PROJECT_SOURCE_DIR}/README.md ${PROJECT_SOURCE_DIR}/docs/*.md)
set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS ${pages})
add_library(manual OBJECT)
clarinet_warnings(manual)
target_link_libraries(manual PRIVATE clarinet)
foreach(page IN LISTS pages)
  file(READ ${page} rest)
  while(rest MATCHES "```cpp\n([^`]*)```(.*)")
    set(code "${CMAKE_MATCH_1}")
    set(rest "${CMAKE_MATCH_2}")
    string(MD5 name "${code}")
    file(CONFIGURE OUTPUT manual/${name}.cpp CONTENT "// From ${page}\n@code@" @ONLY)
    target_sources(manual PRIVATE ${CMAKE_CURRENT_BINARY_DIR}/manual/${name}.cpp)
  endwhile()
endforeach()
