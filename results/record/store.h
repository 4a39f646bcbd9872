// Gathers records from files and folders, and lists the files that cannot be read.
#pragma once

#include <filesystem>
#include <functional>
#include <string>
#include <vector>

#include "base/text/text.h"
#include "results/record/record.h"

namespace trainbench {

struct DamagedFile {
  std::filesystem::path path;
  std::string message;  // Names the file.
};

struct RecordSet {
  std::vector<Record> records;
  std::vector<DamagedFile> damaged;
  Strings absent;  // A message for each path that does not exist or holds no record.
  Strings notes;
  std::vector<std::filesystem::path> decisions;  // From `history accept`, `pin` and `retire`.
};

using RecordVisitor = std::function<void(const Record&)>;

// A folder is searched to any depth for .json and .jsonl files, gzipped or not, in name order.
// Hidden files, and trainbench's own reports and tables, are skipped. A copy of a run that was
// read already is dropped with a note: it is not a second sample. Only the newest run of each
// series keeps its `ranks`, `tuning` and devices, which grow with the job and which only a report
// shows. `visit` sees every record while it is whole.
RecordSet load_records(const Strings& paths, const RecordVisitor& visit = {});

}  // namespace trainbench
