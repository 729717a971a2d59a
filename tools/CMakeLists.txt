find_package(CLI11 REQUIRED)
find_package(nlohmann_json REQUIRED)
find_package(Protobuf REQUIRED)
find_package(ONNX REQUIRED)
find_package(PkgConfig REQUIRED)
pkg_check_modules(clarinet_io_libraries REQUIRED IMPORTED_TARGET stb libexif libzip)

file(GLOB io_sources CONFIGURE_DEPENDS io/*.cpp)
add_library(clarinet_io STATIC ${io_sources})
add_library(clarinet::io ALIAS clarinet_io)
clarinet_internal_target(clarinet_io)
target_link_libraries(clarinet_io PUBLIC clarinet PRIVATE PkgConfig::clarinet_io_libraries
                                                  $<BUILD_INTERFACE:nlohmann_json::nlohmann_json>)

file(GLOB importer_sources CONFIGURE_DEPENDS import_onnx/*.cpp)
list(FILTER importer_sources EXCLUDE REGEX "/main.cpp$")
add_library(clarinet_onnx STATIC ${importer_sources})
add_library(clarinet::onnx ALIAS clarinet_onnx)
clarinet_internal_target(clarinet_onnx <onnx/onnx_pb.h>)
target_link_libraries(clarinet_onnx PUBLIC clarinet PRIVATE onnx_proto)

add_executable(import_onnx import_onnx/main.cpp)
clarinet_internal_target(import_onnx)
target_link_libraries(import_onnx PRIVATE clarinet::onnx CLI11::CLI11)

file(GLOB run_model_sources CONFIGURE_DEPENDS run_model/*.cpp)
add_executable(run_model ${run_model_sources})
clarinet_internal_target(run_model)
target_link_libraries(run_model PRIVATE clarinet::io clarinet::onnx CLI11::CLI11 nlohmann_json::nlohmann_json)
