trainbench_library(thresholds
  SOURCES check.cpp derive.cpp lint.cpp specifier.cpp table.cpp
  LINKS tb_results)

# The program looks for these beside its own bin/ folder, built or installed.
set(destination share/trainbench/tables)
file(GLOB tables CONFIGURE_DEPENDS tables/*.jsonc)
foreach(table ${tables})
  cmake_path(GET table FILENAME name)
  configure_file(${table} ${PROJECT_BINARY_DIR}/${destination}/${name} COPYONLY)
endforeach()
install(FILES ${tables} DESTINATION ${destination})
