add_executable(classify classify.cpp)
clarinet_warnings(classify)
target_link_libraries(classify PRIVATE clarinet::io)
