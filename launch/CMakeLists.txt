trainbench_library(launch
  FOLDERS . job kubernetes sagemaker slurm suite suite/plan
  LINKS tb_inventory tb_judge tb_logs tb_thresholds)

trainbench_ship(suites ${PROJECT_SOURCE_DIR}/suites)
