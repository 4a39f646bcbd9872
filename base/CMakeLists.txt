trainbench_library(base
  SOURCES files.cpp host.cpp libraries.cpp safetensors.cpp scratch_folder.cpp
  LINKS fmt::fmt nlohmann_json::nlohmann_json ZLIB::ZLIB)
