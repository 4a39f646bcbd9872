trainbench_test(sampler SOURCES sampler_test.cpp LINKS tb_datasets)
trainbench_pytest(test_data_files.py ENVIRONMENT ${shared_cores})
