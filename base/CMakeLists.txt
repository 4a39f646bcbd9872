trainbench_library(base
  SOURCES files.cpp
  LINKS fmt::fmt nlohmann_json::nlohmann_json)
