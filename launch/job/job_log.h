// A job's log, which is fetched whole each time, shown once, and searched for the record.
#pragma once

#include <cstdio>
#include <filesystem>

#include "base/text/text.h"
#include "results/record/record.h"

namespace trainbench {

class JobLog {
 public:
  explicit JobLog(std::FILE* stream) : stream_(stream) {}

  // Shows the lines of `text` that are new and complete.
  void update(std::string text);
  // Also shows a last line that has no end.
  void close();

  [[nodiscard]] bool empty() const { return text_.empty(); }
  // Without a record, adds to `clues` what the log says of why. Writes the file `scratch`.
  std::optional<Record> find_record(const std::filesystem::path& scratch, Strings& clues) const;

 private:
  std::FILE* stream_;
  std::string text_;
  size_t shown_ = 0;
};

}  // namespace trainbench
