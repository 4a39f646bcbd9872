find_package(benchmark REQUIRED)

add_executable(ops_bench ops.cpp)
target_link_libraries(ops_bench PRIVATE tb_cpu tb_models tb_reference benchmark::benchmark)

if(TRAINBENCH_HAS_CUDA)
  add_executable(device_properties device_properties.cpp)
  target_link_libraries(device_properties PRIVATE tb_cuda_plans ${TRAINBENCH_CUDA_LIBRARIES})
endif()
