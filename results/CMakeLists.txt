# Headers alone, which not every distribution gives a CMake package.
find_path(BOOST_INCLUDE_DIR boost/math/distributions/students_t.hpp REQUIRED)
# Debian's RE2 has no CMake package.
find_package(PkgConfig REQUIRED)
pkg_check_modules(RE2 REQUIRED IMPORTED_TARGET GLOBAL re2)
# Its .pc file may ask for an older C++ standard than ours.
list(FILTER RE2_CFLAGS_OTHER EXCLUDE REGEX "^-std=")
set_target_properties(PkgConfig::RE2 PROPERTIES INTERFACE_COMPILE_OPTIONS "${RE2_CFLAGS_OTHER}")

trainbench_library(results
  SOURCES compare.cpp configuration.cpp console.cpp expectations.cpp fields.cpp image.cpp json.cpp
          json_text.cpp log_printer.cpp metrics.cpp record.cpp record_json.cpp release.cpp
          selector.cpp shipped.cpp store.cpp text.cpp text_stream.cpp time.cpp version.cpp
          import/benchmark_formats.cpp import/format.cpp import/import.cpp import/lines.cpp
          import/patterns.cpp import/training_formats.cpp
          history/changes.cpp history/decide.cpp history/explain.cpp history/history.cpp
          history/series.cpp history/slowdown.cpp
          report/charts.cpp report/formats.cpp report/html.cpp report/report.cpp report/sections.cpp
          report/terminal.cpp
          statistics/nights.cpp statistics/ratio.cpp statistics/shifts.cpp statistics/summary.cpp
  LINKS tb_base PkgConfig::RE2 ZLIB::ZLIB)
target_include_directories(tb_results SYSTEM PRIVATE ${BOOST_INCLUDE_DIR})
set_source_files_properties(release.cpp PROPERTIES
  COMPILE_DEFINITIONS TRAINBENCH_RELEASE="${PROJECT_VERSION}")

# The HTML report's style sheet is compiled in as a string.
set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS report/report.css)
file(READ report/report.css css)
file(CONFIGURE OUTPUT report_css.inc CONTENT "R\"css(\n@css@)css\"\n" @ONLY)
set_source_files_properties(report/html.cpp PROPERTIES
  INCLUDE_DIRECTORIES ${CMAKE_CURRENT_BINARY_DIR})
