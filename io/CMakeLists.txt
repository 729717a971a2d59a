find_package(nlohmann_json REQUIRED)
find_package(PkgConfig REQUIRED)
pkg_check_modules(clarinet_io_libraries REQUIRED IMPORTED_TARGET ${clarinet_io_modules})

file(GLOB sources CONFIGURE_DEPENDS *.cpp)
add_library(clarinet_io ${sources})
clarinet_public_library(clarinet_io io)
clarinet_internal_target(clarinet_io)
target_link_libraries(clarinet_io PUBLIC clarinet PRIVATE PkgConfig::clarinet_io_libraries
                                                  $<BUILD_INTERFACE:nlohmann_json::nlohmann_json>)

find_file(CLARINET_FONT DejaVuSans.ttf PATHS /usr/share/fonts REQUIRED
          PATH_SUFFIXES truetype/dejavu dejavu-sans-fonts dejavu TTF DOC "The font of labels, which the library holds")
target_include_directories(clarinet_io PRIVATE ${CMAKE_CURRENT_BINARY_DIR})
file(CONFIGURE OUTPUT font_path.hpp CONTENT "#define CLARINET_FONT \"${CLARINET_FONT}\"\n")
