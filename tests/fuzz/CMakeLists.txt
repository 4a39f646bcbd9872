option(TRAINBENCH_FUZZ "Build the libFuzzer targets; scripts/fuzz.sh sets this up" OFF)

function(trainbench_fuzzer name library)
  if(TRAINBENCH_FUZZ)
    add_executable(fuzz_${name} ${name}.cpp)
    target_link_options(fuzz_${name} PRIVATE -fsanitize=fuzzer)
  else()
    # Never built, but listed in the compilation database for the linter.
    add_library(fuzz_${name} OBJECT EXCLUDE_FROM_ALL ${name}.cpp)
  endif()
  target_link_libraries(fuzz_${name} PRIVATE ${library})
endfunction()

trainbench_fuzzer(idx tb_datasets)
trainbench_fuzzer(image tb_results)
trainbench_fuzzer(log tb_results)
trainbench_fuzzer(safetensors tb_base)
trainbench_fuzzer(table tb_thresholds)
trainbench_fuzzer(version tb_thresholds)
