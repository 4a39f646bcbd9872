find_package(CLI11 REQUIRED)

trainbench_library(cli
  SOURCES command.cpp identity.cpp import_options.cpp judging.cpp parser.cpp
  LINKS tb_results CLI11::CLI11)
# CLI11 is slow to optimise. Not -O0: the linker would then pick this file's unoptimised copies of
# std::string's functions for the whole program.
set_source_files_properties(parser.cpp PROPERTIES COMPILE_OPTIONS -O1)

add_executable(trainbench
  ab.cpp
  allreduce.cpp
  check.cpp
  compare.cpp
  completion.cpp
  history.cpp
  data.cpp
  doctor.cpp
  import.cpp
  job.cpp
  job_options.cpp
  main.cpp
  measuring.cpp
  run.cpp
  run_line.cpp
  run_summary.cpp
  suite.cpp
  tensors.cpp
  thresholds.cpp
  train.cpp
  upload.cpp
)
set_target_properties(trainbench PROPERTIES UNITY_BUILD ON)
target_link_libraries(trainbench PRIVATE tb_cli tb_harness tb_jobs tb_launch tb_suites tb_thresholds)
