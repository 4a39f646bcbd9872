trainbench_library(record FOLDERS record LINKS tb_text)
trainbench_library(inventory FOLDERS inventory LINKS tb_record)
trainbench_library(logs FOLDERS logs logs/formats logs/reader logs/unwrap LINKS tb_record)
trainbench_library(report FOLDERS report LINKS tb_record)
trainbench_library(explain FOLDERS explain LINKS tb_report)
trainbench_library(judge FOLDERS judge judge/history judge/statistics LINKS tb_explain)

# The HTML report's style sheet is compiled in as a string.
set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS report/report.css)
file(READ report/report.css css)
file(CONFIGURE OUTPUT report_css.inc CONTENT "R\"css(\n@css@)css\"\n" @ONLY)
set_source_files_properties(report/html.cpp PROPERTIES
  INCLUDE_DIRECTORIES ${CMAKE_CURRENT_BINARY_DIR})
