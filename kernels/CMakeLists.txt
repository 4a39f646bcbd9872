trainbench_library(kernels SOURCES ceilings.cpp cuda_loader.cpp resolve.cpp
  LINKS tb_graph ${CMAKE_DL_LIBS})

find_package(OpenMP REQUIRED COMPONENTS CXX)
# Debian's package files for these two ask for OpenCL and for libraries that it does not ship.
find_path(ONEDNN_INCLUDE_DIR oneapi/dnnl/dnnl.hpp REQUIRED)
find_library(ONEDNN_LIBRARY dnnl REQUIRED)
find_path(HIGHWAY_INCLUDE_DIR hwy/highway.h REQUIRED)
find_library(HIGHWAY_LIBRARY hwy REQUIRED)

trainbench_library(cpu
  SOURCES cpu/backend.cpp cpu/direct_conv.cpp cpu/direct_kernels.cpp cpu/onednn_conv.cpp
          cpu/ops.cpp cpu/row_kernels.cpp cpu/workers.cpp
  LINKS tb_kernels OpenMP::OpenMP_CXX ${ONEDNN_LIBRARY} ${HIGHWAY_LIBRARY})
target_include_directories(tb_cpu SYSTEM PUBLIC ${ONEDNN_INCLUDE_DIR} ${HIGHWAY_INCLUDE_DIR})
# Highway includes a kernel's file again for each instruction set.
set_target_properties(tb_cpu PROPERTIES UNITY_BUILD OFF)
# The kernels keep vectors in arrays, which SVE's cannot be. The other two would add nothing.
target_compile_definitions(tb_cpu PUBLIC
  "HWY_DISABLED_TARGETS=(HWY_SVE|HWY_SVE2|HWY_SVE_256|HWY_SVE2_128|HWY_SSSE3|HWY_AVX3_DL)")
if(NOT TRAINBENCH_SANITIZE)
  set_source_files_properties(cpu/direct_conv.cpp cpu/direct_kernels.cpp cpu/ops.cpp
    cpu/row_kernels.cpp PROPERTIES COMPILE_OPTIONS -O3)
endif()

trainbench_library(reference
  SOURCES reference/cases.cpp reference/check.cpp reference/numbers.cpp reference/ops.cpp
  LINKS tb_kernels)

if(TRAINBENCH_HAS_CUDA)
  add_subdirectory(cuda)
endif()
