find_package(Protobuf REQUIRED)
find_package(ONNX REQUIRED)
find_package(nlohmann_json REQUIRED)

file(GLOB sources CONFIGURE_DEPENDS *.cpp)
add_library(clarinet_onnx STATIC ${sources})
add_library(clarinet::onnx ALIAS clarinet_onnx)
clarinet_internal_target(clarinet_onnx <onnx/onnx_pb.h>)
target_link_libraries(clarinet_onnx PUBLIC clarinet PRIVATE onnx_proto $<BUILD_INTERFACE:nlohmann_json::nlohmann_json>)
