trainbench_pytest(test_stored.py ENVIRONMENT ${shared_cores})
