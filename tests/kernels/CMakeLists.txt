trainbench_test(cpu SOURCES cpu_test.cpp reference_test.cpp LINKS tb_cpu tb_reference tb_models
                LABELS kernels)
