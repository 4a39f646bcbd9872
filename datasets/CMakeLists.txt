trainbench_library(datasets SOURCES dataset.cpp idx.cpp sampler.cpp LINKS tb_base)
