trainbench_test(graph SOURCES compile_test.cpp dump.cpp network_test.cpp programs_test.cpp
                LINKS tb_models tb_reference ZLIB::ZLIB)
set_property(SOURCE programs_test.cpp PROPERTY COMPILE_DEFINITIONS
  SAVED_PROGRAMS="${CMAKE_CURRENT_SOURCE_DIR}/programs" TODAYS_PROGRAMS="${CMAKE_CURRENT_BINARY_DIR}/programs")
