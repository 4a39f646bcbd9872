# Headers alone, which not every distribution gives a CMake package.
find_path(BOOST_INCLUDE_DIR boost/math/distributions/students_t.hpp REQUIRED)
# Debian's RE2 has no CMake package.
find_package(PkgConfig REQUIRED)
pkg_check_modules(RE2 REQUIRED IMPORTED_TARGET GLOBAL re2)
# Its .pc file may ask for an older C++ standard than ours.
list(FILTER RE2_CFLAGS_OTHER EXCLUDE REGEX "^-std=")
set_target_properties(PkgConfig::RE2 PROPERTIES INTERFACE_COMPILE_OPTIONS "${RE2_CFLAGS_OTHER}")

# A target of its own, so that the CUDA module does not link these libraries.
trainbench_library(text
  FOLDERS . ../formats
  SOURCES ../shipped.cpp ../statistics.cpp ../system/outcome.cpp ../system/process.cpp
          ../system/reaper.cpp
  LINKS tb_base nlohmann_json::nlohmann_json PkgConfig::RE2 ZLIB::ZLIB)
target_include_directories(tb_text SYSTEM PUBLIC ${BOOST_INCLUDE_DIR})
