trainbench_library(launch
  SOURCES ab.cpp keeper.cpp process.cpp
  LINKS tb_results)

trainbench_library(jobs
  SOURCES
    job/client.cpp
    job/job.cpp
    job/job_log.cpp
    job/kubernetes.cpp
    job/kubernetes_manifest.cpp
    job/outcome.cpp
    job/run_line.cpp
    job/slurm.cpp
    job/slurm_script.cpp
    job/submit.cpp
    sagemaker/background.cpp
    sagemaker/container.cpp
    sagemaker/hosts.cpp
    sagemaker/hyperparameters.cpp
    sagemaker/link.cpp
    sagemaker/request.cpp
    sagemaker/sagemaker.cpp
    sagemaker/train.cpp
  LINKS tb_launch tb_thresholds)

trainbench_library(suites
  SOURCES lock.cpp s3.cpp upload.cpp
          suite/commands.cpp suite/execute.cpp suite/judge.cpp suite/launcher.cpp suite/night.cpp
          suite/plan.cpp suite/run_suite.cpp suite/scaling.cpp suite/suite.cpp suite/values.cpp
  LINKS tb_jobs)

trainbench_ship(suites ${PROJECT_SOURCE_DIR}/suites)
