#include "launch/job/job_log.h"

#include "base/error.h"
#include "base/system/files.h"
#include "base/system/process.h"
#include "results/logs/import.h"

namespace trainbench {

// Write errors are ignored: the job and its record matter more than the reader of its log.
void JobLog::update(std::string text) {
  // A log that was rotated starts anew.
  if (!text.starts_with(std::string_view(text_).substr(0, shown_))) shown_ = 0;
  text_ = std::move(text);
  while (const size_t end = text_.find('\n', shown_) + 1) {
    const std::string_view line = std::string_view(text_).substr(shown_, end - shown_);
    // The record has a place of its own, and a log must not hold a second version of it.
    const bool is_record = line.starts_with("{\"schema\":") && trim(line).ends_with('}');
    if (!is_record) std::fwrite(line.data(), 1, line.size(), stream_);
    shown_ = end;
  }
  std::fflush(stream_);
}

void JobLog::close() {
  if (shown_ < text_.size()) update(text_ + '\n');
}

std::optional<Record> JobLog::find_record(const std::filesystem::path& scratch,
                                          Strings& clues) const {
  try {
    write_file(scratch, text_);
    if (text_.find("\"metrics\"") != std::string::npos) {
      Record record = import_log(scratch, {.format = "trainbench"});
      record.log.clear();
      // Any other was pieced together from log lines.
      if (is_own_engine(text_of(record.workload, "engine"))) return record;
    }
  } catch (const InputError& error) {
    clues.emplace_back(error.what());
  }
  const std::string last = last_line_of(scratch);
  if (!last.empty()) clues.push_back("its log ends: " + last);
  return std::nullopt;
}

}  // namespace trainbench
