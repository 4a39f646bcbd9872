// A wrapper's entries, and how they are put back together as the text that a job printed.
#pragma once

#include <cstdint>
#include <map>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "results/logs/unwrap/unwrap.h"

namespace trainbench {

// CloudWatch's largest event is 1 MiB, before it is escaped.
inline constexpr size_t kMaxEntryBytes = size_t{4} << 20;

struct LogEntry {
  std::string text;  // Without a newline at its end, the line goes on in the stream's next entry.
  std::string stream;
  std::optional<double> time;
  bool is_sorted = false;  // By a query, which may have put the newest first.
};

// An entry that holds whole lines, whether or not `text` ends with a newline.
LogEntry whole_entry(std::string text, std::string stream, std::optional<double> time);

// From ISO 8601, or from seconds, milliseconds or microseconds since 1970.
std::optional<double> entry_time(std::string_view text);

// Every fault in the entries is an InputError that does not name the file.
class EntryJoiner {
 public:
  EntryJoiner(TextSink sink, Wrapping& wrapping) : sink_(std::move(sink)), wrapping_(wrapping) {}

  void add(LogEntry entry);
  // One query's results, or one page of them, have ended.
  void end_list();
  void finish();

 private:
  enum class Order : uint8_t { kUnknown, kOldestFirst, kNewestFirst };

  void follow_order(const LogEntry& entry);
  void release();
  void join(LogEntry& entry);

  TextSink sink_;
  Wrapping& wrapping_;
  Order order_ = Order::kUnknown;
  std::vector<LogEntry> waiting_;  // For the order to show, or to be reversed.
  size_t waiting_bytes_ = 0;
  std::optional<double> last_time_;
  std::string last_stream_;
  std::optional<double> list_start_;
  std::optional<double> earlier_list_start_;
  std::map<std::string, std::string> unfinished_;  // Each stream's line so far.
  int64_t joined_ = 0;
  bool ended_a_line_ = false;
};

}  // namespace trainbench
