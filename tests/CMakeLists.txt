find_package(GTest REQUIRED)
include(GoogleTest)

add_subdirectory(base)
add_subdirectory(graph)
add_subdirectory(kernels)
