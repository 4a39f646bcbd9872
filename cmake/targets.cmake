# The two kinds of target that every folder declares.

# trainbench_library(NAME SOURCES ... [LINKS ...]) defines the static library tb_NAME.
function(trainbench_library name)
  cmake_parse_arguments(arg "" "" "SOURCES;LINKS" ${ARGN})
  add_library(tb_${name} STATIC ${arg_SOURCES})
  target_include_directories(tb_${name} PUBLIC ${PROJECT_SOURCE_DIR})
  target_link_libraries(tb_${name} PUBLIC ${arg_LINKS})
endfunction()

# trainbench_test(NAME SOURCES ... [LINKS ...] [LABELS ...]) defines the GoogleTest program
# NAME_test. Test code is left unoptimised, which halves its build time.
function(trainbench_test name)
  cmake_parse_arguments(arg "" "" "SOURCES;LINKS;LABELS" ${ARGN})
  add_executable(${name}_test ${arg_SOURCES})
  target_compile_options(${name}_test PRIVATE -O0)
  target_link_libraries(${name}_test PRIVATE ${arg_LINKS} GTest::gmock GTest::gtest_main)
  target_include_directories(${name}_test PRIVATE ${PROJECT_SOURCE_DIR})
  gtest_discover_tests(${name}_test DISCOVERY_MODE PRE_TEST DISCOVERY_TIMEOUT 60
                       NO_PRETTY_VALUES PROPERTIES TIMEOUT 600 LABELS "${arg_LABELS}")
endfunction()
