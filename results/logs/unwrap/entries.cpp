#include "results/logs/unwrap/entries.h"

#include <algorithm>
#include <utility>

#include "base/error.h"
#include "base/text/text.h"
#include "base/text/time.h"

namespace trainbench {
namespace {

constexpr size_t kMaxWaitingBytes = size_t{12} << 20;
constexpr size_t kMaxUnfinishedBytes = size_t{4} << 20;
constexpr size_t kMaxUnfinishedStreams = 256;

[[noreturn]] void refuse_order(std::string_view cause) {
  throw InputError("{}; export the events oldest first, as 'sort @timestamp asc' does", cause);
}

}  // namespace

LogEntry whole_entry(std::string text, std::string stream, std::optional<double> time) {
  if (!text.ends_with('\n')) text += '\n';
  return {.text = std::move(text), .stream = std::move(stream), .time = time};
}

std::optional<double> entry_time(std::string_view text) {
  if (text.empty()) return std::nullopt;
  const auto number = parse_real(text);
  if (!number) return parse_time(text);
  for (const double ticks : {1.0, 1e3, 1e6}) {
    if (*number >= 1e9 * ticks && *number < 1e10 * ticks) return *number / ticks;
  }
  return std::nullopt;
}

void EntryJoiner::add(LogEntry entry) {
  if (entry.is_sorted && entry.time) follow_order(entry);
  if (order_ == Order::kOldestFirst || (waiting_.empty() && !(entry.is_sorted && entry.time))) {
    join(entry);
    return;
  }
  waiting_bytes_ += 2 * sizeof(entry) + entry.text.capacity() + entry.stream.capacity();
  waiting_.push_back(std::move(entry));
  if (waiting_bytes_ <= kMaxWaitingBytes) return;
  if (order_ == Order::kNewestFirst) refuse_order("there are too many events to put in order");
  order_ = Order::kOldestFirst;
  release();
}

void EntryJoiner::follow_order(const LogEntry& entry) {
  const auto last = std::exchange(last_time_, entry.time);
  const bool same_stream = entry.stream == last_stream_;
  if (!same_stream) last_stream_ = entry.stream;
  list_start_ = std::min(list_start_.value_or(*entry.time), *entry.time);
  if (!last) return;
  const bool falls = *entry.time < *last;
  if (order_ == Order::kOldestFirst) {
    if (falls && same_stream) refuse_order("the events are out of order");
  } else if (order_ == Order::kUnknown && *entry.time > *last) {
    order_ = Order::kOldestFirst;
    release();
  } else if (falls && (order_ == Order::kNewestFirst || waiting_.size() == 1)) {
    order_ = Order::kNewestFirst;
  } else if (falls || order_ == Order::kNewestFirst) {
    // Nothing says which of two events of the same millisecond came first.
    refuse_order("the newest event comes first, and the times do not give the order of them all");
  }
}

void EntryJoiner::release() {
  if (order_ == Order::kNewestFirst) std::ranges::reverse(waiting_);
  for (LogEntry& entry : std::exchange(waiting_, {})) join(entry);
  waiting_bytes_ = 0;
}

void EntryJoiner::end_list() {
  if (!last_time_) return;
  // Two streams of one job overlap in time; pages that were fetched backwards do not.
  const double end = order_ == Order::kNewestFirst ? *waiting_.front().time : *last_time_;
  if (earlier_list_start_ && *list_start_ < *earlier_list_start_ && end <= *earlier_list_start_) {
    refuse_order("a page of events follows a later one");
  }
  release();
  earlier_list_start_ = std::exchange(list_start_, std::nullopt);
  last_time_.reset();
  order_ = Order::kUnknown;
}

void EntryJoiner::join(LogEntry& entry) {
  if (!wrapping_.started_at) wrapping_.started_at = entry.time;
  ++joined_;
  const size_t open_bytes = entry.text.size() - (entry.text.find_last_of("\r\n") + 1);
  const bool ends_no_line = open_bytes == entry.text.size();
  if (const auto earlier = unfinished_.find(entry.stream); earlier != unfinished_.end()) {
    entry.text = std::move(earlier->second.append(entry.text));
    unfinished_.erase(earlier);
  }
  size_t length = entry.text.size();
  if (!entry.text.ends_with('\n')) {
    size_t unfinished_bytes = length;
    for (const auto& [stream, text] : unfinished_) unfinished_bytes += text.size();
    if (unfinished_.size() == kMaxUnfinishedStreams) {
      throw InputError("more than the limit of {} streams stop inside a line", unfinished_.size());
    }
    // A line that is too long to hold passes, for LineSplitter to skip.
    if (unfinished_bytes <= kMaxUnfinishedBytes) length = ends_no_line ? 0 : length - open_bytes;
  }
  const std::string_view ready = std::string_view(entry.text).substr(0, length);
  ended_a_line_ = ended_a_line_ || !ready.empty();
  if (!ready.empty()) sink_(ready);
  if (length == entry.text.size()) return;
  unfinished_[entry.stream] = std::move(entry.text.erase(0, length));
}

void EntryJoiner::finish() {
  end_list();
  if (unfinished_.empty()) return;
  if (unfinished_.size() > 1 || (joined_ > 1 && !ended_a_line_)) {
    wrapping_.why_incomplete = "the log's last entries do not end their lines";
  }
  for (const auto& [stream, text] : unfinished_) {
    if (stream != unfinished_.begin()->first) sink_("\n");
    sink_(text);
  }
}

}  // namespace trainbench
