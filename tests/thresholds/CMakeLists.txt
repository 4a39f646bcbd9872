trainbench_pytest(test_check.py test_lapses.py test_lint_derive.py test_specifiers.py)
