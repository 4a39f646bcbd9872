// Reads the CSV files that CloudWatch's console and Logs Insights export, as their text arrives.
#pragma once

#include <cstdint>
#include <functional>
#include <optional>
#include <string>
#include <string_view>

#include "base/text/text.h"
#include "results/logs/unwrap/entries.h"

namespace trainbench {

class CsvExport {
 public:
  using Consume = std::function<void(LogEntry)>;

  // Absent unless the line is such a file's header. One with columns of figures is a job's own.
  static std::optional<CsvExport> with_header(std::string_view line);

  // Throws InputError for a row that is damaged.
  void feed(std::string_view text, const Consume& consume);
  // False if the text stops inside a row.
  bool finish(const Consume& consume);

 private:
  enum class Place : uint8_t { kFieldStart, kBare, kQuoted, kAfterQuote };

  CsvExport(Strings columns, char separator);
  void take(char c, const Consume& consume);
  void end_row(const Consume& consume, bool may_go_on);
  [[nodiscard]] size_t column(std::string_view name) const;

  Strings columns_;  // In lower case, without an "@".
  char separator_;
  Strings fields_{""};
  Place place_ = Place::kFieldStart;
};

}  // namespace trainbench
