cmake_minimum_required(VERSION 3.25)
project(ask LANGUAGES CXX)

find_package(sluice 0.1 REQUIRED)
add_executable(ask ask.cc)
target_link_libraries(ask PRIVATE sluice::sluice)
