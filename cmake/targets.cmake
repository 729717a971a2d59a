function(clarinet_warnings target)
  # Options structs are filled by designated initialisers that leave the defaults out.
  target_compile_options(${target} PRIVATE -Wall -Wextra -Wpedantic -Wshadow -Wno-missing-field-initializers)
  set_target_properties(${target} PROPERTIES COMPILE_WARNING_AS_ERROR ${CLARINET_WARNINGS_AS_ERRORS})
endfunction()

# A target that may include the project's own headers by their path from the root. It shares the core's
# precompiled header, unless it names more headers for one of its own.
function(clarinet_internal_target target)
  clarinet_warnings(${target})
  target_include_directories(${target} PRIVATE ${PROJECT_SOURCE_DIR})
  target_link_libraries(${target} PRIVATE spdlog::spdlog)
  # The references compute coordinates in f32, and must round as the kernels do on every processor.
  target_compile_options(${target} PRIVATE -ffp-contract=off -fPIC)
  if(ARGN)
    target_precompile_headers(${target} PRIVATE <algorithm> <any> <filesystem> <functional> <list> <map> <ranges>
                              <unordered_map> <variant> <fmt/format.h> <clarinet/model_generated.h> ${ARGN})
  else()
    target_precompile_headers(${target} REUSE_FROM clarinet_objects)
  endif()
endfunction()

# Code that runs once for a model gains nothing from more than -O1, which takes a third less time to compile.
# Clang refuses a precompiled header of another level.
function(clarinet_optimise_lightly)
  file(GLOB_RECURSE sources ${ARGN})
  set(options -O1)
  # GCC takes the precompiled header only if these are as at -O3.
  if(CMAKE_SYSTEM_PROCESSOR STREQUAL x86_64)
    list(APPEND options -munroll-only-small-loops -mvzeroupper)
  endif()
  set_source_files_properties(${sources} PROPERTIES
                              COMPILE_OPTIONS "$<$<AND:$<CONFIG:Release>,$<CXX_COMPILER_ID:GNU>>:${options}>")
endfunction()

# A library of the project, of which only the public names are exported.
function(clarinet_public_library target alias)
  add_library(clarinet::${alias} ALIAS ${target})
  set_target_properties(${target} PROPERTIES EXPORT_NAME ${alias} SOVERSION ${PROJECT_VERSION_MAJOR}.${PROJECT_VERSION_MINOR})
  target_link_options(${target} PRIVATE LINKER:-Bsymbolic-functions LINKER:--version-script=${PROJECT_SOURCE_DIR}/cmake/exports.map)
endfunction()
