trainbench_pytest(test_ab.py)
