trainbench_library(thresholds
  SOURCES check.cpp derive.cpp lint.cpp specifier.cpp table.cpp
  LINKS tb_results)

trainbench_ship(tables tables)
