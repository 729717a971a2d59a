add_library(clarinet_c c_api.cpp options.cpp)
clarinet_public_library(clarinet_c c)
clarinet_internal_target(clarinet_c)
target_include_directories(clarinet_c PUBLIC $<BUILD_INTERFACE:${PROJECT_SOURCE_DIR}/include>)
target_link_libraries(clarinet_c PRIVATE clarinet::io clarinet::onnx)
set_source_files_properties(c_api.cpp onnxruntime/provider.cpp PROPERTIES COMPILE_DEFINITIONS CLARINET_VERSION="${PROJECT_VERSION}")
clarinet_optimise_lightly(*.cpp)

# The provider needs ONNX Runtime's headers, of 1.24 or later, and links nothing of it.
find_path(ONNXRUNTIME_INCLUDE_DIR onnxruntime_ep_c_api.h HINTS ${PROJECT_SOURCE_DIR}/build/onnxruntime/include
          PATH_SUFFIXES onnxruntime onnxruntime/core/session)
if(NOT ONNXRUNTIME_INCLUDE_DIR)
  return()
endif()
find_package(Protobuf REQUIRED)
find_package(ONNX REQUIRED)
add_library(clarinet_ort MODULE onnxruntime/partition.cpp onnxruntime/provider.cpp onnxruntime/to_onnx.cpp options.cpp)
clarinet_warnings(clarinet_ort)
target_include_directories(clarinet_ort PRIVATE ${PROJECT_SOURCE_DIR})
target_include_directories(clarinet_ort SYSTEM PRIVATE ${ONNXRUNTIME_INCLUDE_DIR})
target_compile_definitions(clarinet_ort PRIVATE ORT_API_MANUAL_INIT)
target_link_libraries(clarinet_ort PRIVATE clarinet::onnx onnx_proto spdlog::spdlog)
# A driver's threads outlive every session, so the library must not be unloaded under them.
target_link_options(clarinet_ort PRIVATE LINKER:-z,nodelete LINKER:--version-script=${PROJECT_SOURCE_DIR}/cmake/exports.map)
