trainbench_library(thresholds FOLDERS . LINKS tb_report)

trainbench_ship(tables tables)
