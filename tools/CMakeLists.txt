find_package(CLI11 REQUIRED)
find_package(nlohmann_json REQUIRED)

clarinet_optimise_lightly(main.cpp describe.cpp profile.cpp)
add_executable(import_onnx import_onnx/main.cpp)
clarinet_internal_target(import_onnx)
target_link_libraries(import_onnx PRIVATE clarinet::io clarinet::onnx CLI11::CLI11)

file(GLOB run_model_sources CONFIGURE_DEPENDS run_model/*.cpp)
add_executable(run_model ${run_model_sources})
clarinet_internal_target(run_model)
target_link_libraries(run_model PRIVATE clarinet::io clarinet::onnx CLI11::CLI11 nlohmann_json::nlohmann_json)

# These two are for the project's own work.
if(NOT CLARINET_BUILD_TESTS)
  return()
endif()
add_executable(fit_costs fit_costs/main.cpp)
clarinet_internal_target(fit_costs)
target_link_libraries(fit_costs PRIVATE clarinet_objects clarinet::onnx CLI11::CLI11)

add_executable(dump_kernels gpu_compilers/dump_kernels.cpp)
clarinet_internal_target(dump_kernels)
target_link_libraries(dump_kernels PRIVATE clarinet_objects clarinet::onnx CLI11::CLI11)

add_executable(build_program gpu_compilers/build_program.c)
clarinet_warnings(build_program)
target_link_libraries(build_program PRIVATE OpenCL::OpenCL)
