trainbench_library(harness
  SOURCES allreduce.cpp device.cpp doctor.cpp environment.cpp gpu_monitor.cpp job.cpp journal.cpp loop.cpp
          model_memory.cpp profile.cpp progress_bar.cpp report.cpp run.cpp session.cpp threads.cpp
          timing.cpp trainer.cpp tuner.cpp tuning_cache.cpp weights_file.cpp
  LINKS tb_cpu tb_datasets tb_distributed tb_models tb_reference tb_results ${CMAKE_DL_LIBS})
