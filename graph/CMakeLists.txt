trainbench_library(graph FOLDERS . compiler compiler/fusion layers ops LINKS tb_base)
