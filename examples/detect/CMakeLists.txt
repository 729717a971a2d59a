# A project of its own. It uses an installed clarinet, or builds the one at CLARINET_REPOSITORY.
cmake_minimum_required(VERSION 4.4)
project(detect LANGUAGES CXX)

if(CLARINET_REPOSITORY)
  include(FetchContent)
  FetchContent_Declare(clarinet GIT_REPOSITORY ${CLARINET_REPOSITORY} GIT_TAG HEAD)
  FetchContent_MakeAvailable(clarinet)
else()
  find_package(clarinet 0.1 REQUIRED COMPONENTS io)
endif()

add_executable(detect detect.cpp)
target_link_libraries(detect PRIVATE clarinet::io)
