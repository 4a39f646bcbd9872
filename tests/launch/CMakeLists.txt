trainbench_pytest(test_ab.py test_job.py test_job_submit.py test_train.py)
