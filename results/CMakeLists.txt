find_package(Boost REQUIRED CONFIG)
# Debian's RE2 has no CMake package.
find_package(PkgConfig REQUIRED)
pkg_check_modules(RE2 REQUIRED IMPORTED_TARGET GLOBAL re2)
# Its .pc file may ask for an older C++ standard than ours.
list(FILTER RE2_CFLAGS_OTHER EXCLUDE REGEX "^-std=")
set_target_properties(PkgConfig::RE2 PROPERTIES INTERFACE_COMPILE_OPTIONS "${RE2_CFLAGS_OTHER}")

trainbench_library(results
  SOURCES configuration.cpp console.cpp expectations.cpp fields.cpp image.cpp json.cpp
          json_text.cpp log_printer.cpp metrics.cpp record.cpp record_json.cpp release.cpp
          selector.cpp store.cpp text.cpp text_stream.cpp time.cpp version.cpp
          import/benchmark_formats.cpp import/format.cpp import/import.cpp import/lines.cpp
          import/patterns.cpp import/training_formats.cpp
          report/formats.cpp report/report.cpp report/terminal.cpp
          statistics/summary.cpp
  LINKS tb_base Boost::headers PkgConfig::RE2 ZLIB::ZLIB)
set_source_files_properties(release.cpp PROPERTIES
  COMPILE_DEFINITIONS TRAINBENCH_RELEASE="${PROJECT_VERSION}")
