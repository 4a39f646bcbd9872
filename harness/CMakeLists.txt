trainbench_library(harness
  FOLDERS . capture device measure plan session state step tuning
  LINKS tb_cpu tb_datasets tb_distributed tb_models tb_reference tb_logs ${CMAKE_DL_LIBS})
