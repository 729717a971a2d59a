# Sets generated_dir and generated_sources: the schema's C++ types, and the schema and kernels as text.
set(generated_dir ${PROJECT_BINARY_DIR}/generated)
set(schema ${PROJECT_SOURCE_DIR}/schema/model.fbs)

set(flatc flatbuffers::flatc)
if(CMAKE_CROSSCOMPILING)
  find_program(HOST_FLATC flatc REQUIRED NO_CMAKE_FIND_ROOT_PATH)
  set(flatc ${HOST_FLATC})
endif()
add_custom_command(
  OUTPUT ${generated_dir}/clarinet/model_generated.h
  COMMAND ${flatc} --cpp --cpp-std c++17 --scoped-enums --gen-object-api --object-suffix Def --reflect-names
          -o ${generated_dir}/flatc ${schema}
  COMMAND ${CMAKE_COMMAND} -DINPUT=${generated_dir}/flatc/model_generated.h
          -DOUTPUT=${generated_dir}/clarinet/model_generated -P ${CMAKE_CURRENT_LIST_DIR}/finish_schema.cmake
  DEPENDS ${schema} ${CMAKE_CURRENT_LIST_DIR}/finish_schema.cmake)

file(READ ${schema} schema_text)
set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS ${schema})
file(CONFIGURE OUTPUT ${generated_dir}/clarinet/schema_text.hpp @ONLY CONTENT
     "#pragma once\nnamespace clarinet {\ninline constexpr const char* schema_text = R\"schema(@schema_text@)schema\";\n}\n")

file(GLOB_RECURSE kernel_files CONFIGURE_DEPENDS ops/*.cl)
file(GLOB_RECURSE kernel_headers CONFIGURE_DEPENDS cl/*.clh ops/*.clh)
set(declarations "/// Of all the sources.\nextern const std::string_view digest;\n")
foreach(kernel IN LISTS kernel_files)
  cmake_path(GET kernel STEM name)
  string(APPEND declarations "extern const ocl::KernelSource ${name};\n")
endforeach()
file(CONFIGURE OUTPUT ${generated_dir}/clarinet/kernel_sources.hpp @ONLY CONTENT
     "#pragma once\n#include \"cl/program_spec.hpp\"\nnamespace clarinet::kernels {\n@declarations@}\n")
add_custom_command(
  OUTPUT ${generated_dir}/kernel_sources.cpp
  COMMAND ${CMAKE_COMMAND} "-DSOURCES=${kernel_files}" "-DHEADERS=${kernel_headers}"
          -DOUTPUT=${generated_dir}/kernel_sources.cpp -P ${CMAKE_CURRENT_LIST_DIR}/embed_kernels.cmake
  DEPENDS ${kernel_files} ${kernel_headers} ${CMAKE_CURRENT_LIST_DIR}/embed_kernels.cmake
  VERBATIM)

set(generated_sources ${generated_dir}/clarinet/model_generated.h ${generated_dir}/kernel_sources.cpp)
