trainbench_library(launch
  SOURCES ab.cpp keeper.cpp process.cpp
  LINKS tb_results)
