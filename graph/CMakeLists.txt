trainbench_library(graph FOLDERS . compiler LINKS tb_base)
