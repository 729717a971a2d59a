find_package(nlohmann_json REQUIRED)
find_package(PkgConfig REQUIRED)
pkg_check_modules(clarinet_io_libraries REQUIRED IMPORTED_TARGET ${clarinet_io_modules})

file(GLOB sources CONFIGURE_DEPENDS *.cpp)
add_library(clarinet_io STATIC ${sources})
add_library(clarinet::io ALIAS clarinet_io)
clarinet_internal_target(clarinet_io)
target_link_libraries(clarinet_io PUBLIC clarinet PRIVATE PkgConfig::clarinet_io_libraries
                                                  $<BUILD_INTERFACE:nlohmann_json::nlohmann_json>)
