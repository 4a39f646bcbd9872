trainbench_pytest(test_check.py test_lint_derive.py test_specifiers.py)
