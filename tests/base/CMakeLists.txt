trainbench_test(base SOURCES files_test.cpp host_test.cpp LINKS tb_base)
