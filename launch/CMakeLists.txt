trainbench_library(launch
  SOURCES ab.cpp process.cpp
  LINKS tb_results)
