trainbench_library(models FOLDERS . LINKS tb_graph)
