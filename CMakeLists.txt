cmake_minimum_required(VERSION 3.25)
project(trainbench VERSION 0.1.0 LANGUAGES C CXX)

option(TRAINBENCH_TESTS "Build the tests" ON)
option(TRAINBENCH_SANITIZE "Build with AddressSanitizer and UndefinedBehaviorSanitizer" OFF)
option(TRAINBENCH_WERROR "Treat compiler warnings as errors" ON)

include(GNUInstallDirs)
include(cmake/toolchain.cmake)
include(cmake/targets.cmake)

find_package(fmt REQUIRED)
find_package(nlohmann_json REQUIRED)
find_package(ZLIB REQUIRED)
find_package(Threads REQUIRED)

add_subdirectory(base)
add_subdirectory(graph)
add_subdirectory(models)
add_subdirectory(kernels)
add_subdirectory(results)
add_subdirectory(thresholds)
add_subdirectory(cli)

if(TRAINBENCH_TESTS)
  enable_testing()
  add_subdirectory(tests)
endif()
