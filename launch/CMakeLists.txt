trainbench_library(launch
  SOURCES ab.cpp keeper.cpp process.cpp
  LINKS tb_results)

trainbench_library(jobs
  SOURCES
    job/client.cpp
    job/job.cpp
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
