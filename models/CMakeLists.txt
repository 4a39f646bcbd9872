trainbench_library(models SOURCES mnist.cpp model.cpp resnet50.cpp LINKS tb_graph)
