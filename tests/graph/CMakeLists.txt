trainbench_test(graph SOURCES compile_test.cpp LINKS tb_models)
