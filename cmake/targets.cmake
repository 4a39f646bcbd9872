# The kinds of target that every folder declares.

# trainbench_sources(VARIABLE FOLDER...) lists the .cpp files directly in those folders.
function(trainbench_sources variable)
  list(TRANSFORM ARGN APPEND /*.cpp)
  file(GLOB files CONFIGURE_DEPENDS RELATIVE ${CMAKE_CURRENT_SOURCE_DIR} ${ARGN})
  set(${variable} ${files} PARENT_SCOPE)
endfunction()

# trainbench_library(NAME [FOLDERS ...] [SOURCES ...] [LINKS ...]) defines the static library tb_NAME.
# Its files are compiled several at a time, since most of each one's time goes on the standard library.
function(trainbench_library name)
  cmake_parse_arguments(arg "" "" "FOLDERS;SOURCES;LINKS" ${ARGN})
  if(arg_FOLDERS)
    trainbench_sources(found ${arg_FOLDERS})
  endif()
  add_library(tb_${name} STATIC ${found} ${arg_SOURCES})
  set_target_properties(tb_${name} PROPERTIES UNITY_BUILD ON)
  target_include_directories(tb_${name} PUBLIC ${PROJECT_SOURCE_DIR})
  target_link_libraries(tb_${name} PUBLIC ${arg_LINKS})
endfunction()

# trainbench_ship(KIND FOLDER) ships the folder's .jsonc and .py files as share/trainbench/KIND, where
# the program looks for them beside its own bin/ folder, built or installed.
function(trainbench_ship kind folder)
  file(GLOB files CONFIGURE_DEPENDS ${folder}/*.jsonc ${folder}/*.py)
  foreach(file ${files})
    cmake_path(GET file FILENAME name)
    configure_file(${file} ${PROJECT_BINARY_DIR}/share/trainbench/${kind}/${name} COPYONLY)
  endforeach()
  install(FILES ${files} DESTINATION share/trainbench/${kind})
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

if(DEFINED ENV{XDG_CACHE_HOME})
  set(cache_home $ENV{XDG_CACHE_HOME})
else()
  set(cache_home $ENV{HOME}/.cache)
endif()
set(TRAINBENCH_PYTHON ${cache_home}/trainbench/venv/bin/python
    CACHE FILEPATH "A Python that has the packages in tests/requirements.txt")

# trainbench_pytest(FILE... [LABELS ...] [ENVIRONMENT NAME=VALUE...]) makes each pytest file a test
# named after it. The tests find the program through TRAINBENCH.
function(trainbench_pytest)
  cmake_parse_arguments(arg "" "" "LABELS;ENVIRONMENT" ${ARGN})
  set(environment TRAINBENCH=$<TARGET_FILE:trainbench> PYTHONDONTWRITEBYTECODE=1 ${arg_ENVIRONMENT})
  foreach(file ${arg_UNPARSED_ARGUMENTS})
    cmake_path(GET file STEM name)
    add_test(NAME ${name} COMMAND ${TRAINBENCH_PYTHON} -m pytest ${CMAKE_CURRENT_SOURCE_DIR}/${file})
    # A file whose every test was skipped is reported as skipped, not as passed.
    set_tests_properties(${name} PROPERTIES
      TIMEOUT 900 LABELS "${arg_LABELS}" ENVIRONMENT "${environment}"
      SKIP_REGULAR_EXPRESSION "\n[0-9]+ skipped in ")
  endforeach()
endfunction()
