// nccl-tests, whose table's columns differ by version and by option.
#include <algorithm>
#include <cmath>
#include <set>

#include "results/logs/reader/reader.h"

namespace trainbench::logs {
namespace {

Strings cells_of(std::string_view text) {
  Strings cells = split(lower(text), ' ');
  std::erase(cells, "");
  return cells;
}

class NcclTestsReader : public FormatReader {
 public:
  explicit NcclTestsReader(const Format& description) : FormatReader(description) {
    record.workload = {{"model", "collective"}, {"device", "cuda"}};
  }

 protected:
  void take(Role role, const Captures& captures, const Line& line) override {
    FormatReader::take(role, captures, line);
    if (captures.find("_columns") != nullptr) {
      columns_ = cells_of(captures.text("_columns"));
      std::erase(columns_, "timestamp");
    }
    if (captures.find("_cells") != nullptr) read_row(captures, line);
    if (captures.find("_host") != nullptr) read_rank(captures, line);
    if (captures.number("_wrong").value_or(0) != 0) found_wrong_values(line);
  }

 private:
  void found_wrong_values(const Line& line) {
    invalidate("wrong_result", line, "the collective gave wrong values");
  }

  void read_rank(const Captures& captures, const Line& line) {
    constexpr size_t kMostHosts = 10000;
    const std::string host(captures.text("_host").substr(0, 64));
    const double rank = *captures.number("ranks");
    if (hosts_.size() < kMostHosts) hosts_.insert(host);
    ranks_ = std::max(ranks_, static_cast<int64_t>(rank));
    record.workload["ranks"] = ranks_;
    record.workload["nodes"] = hosts_.size();
    if (rank != 1) return;
    const std::string process = host + " " + std::string(captures.text("_pid"));
    if (!rank_zero_.empty() && rank_zero_ != process) {
      invalidate("wrong_size", line,
                 "two processes are rank 0, so each ran alone; build nccl-tests with MPI=1");
    }
    rank_zero_ = process;
  }

  // Counted from the right, since the cells for the operation and the root may be blank.
  void read_row(const Captures& captures, const Line& line) {
    const Strings cells = cells_of(captures.text("_cells"));
    if (cells.size() < columns_.size() || cells.size() > columns_.size() + 2) return;
    const auto size = number_in(captures.text("_size"), ValueKind::kCount);
    if (!size) return;
    if (!record.workload.contains("min_bytes")) record.workload["min_bytes"] = std::llround(*size);
    record.workload["max_bytes"] = std::llround(*size);
    record.workload["precision"] = lower(captures.text("_type"));
    for (size_t i = 0; i < columns_.size(); ++i) {
      const std::string& cell = cells[cells.size() - columns_.size() + i];
      if (columns_[i] == "busbw") {
        peak_ = std::max(number_in(cell).value_or(0), peak_);
        store({.slot = Slot::kMetric, .name = "peak_busbw_gb_per_sec", .number = peak_}, line);
      } else if (columns_[i] == "#wrong" || columns_[i] == "error") {
        // Old versions print the largest rounding error here, as "2e-07".
        const bool is_count = columns_[i] == "#wrong" || cell.find('e') == std::string::npos;
        if (is_count && number_in(cell).value_or(0) != 0) found_wrong_values(line);
      }
    }
  }

  Strings columns_ = cells_of("time algbw busbw error time algbw busbw error");
  std::set<std::string> hosts_;
  std::string rank_zero_;
  int64_t ranks_ = 0;
  double peak_ = 0;
};

}  // namespace

Format nccl_tests_format() {
  using enum Role;
  using enum Evidence;
  return {
      .name = "nccl-tests",
      .closing = "Avg bus bandwidth",
      .own_reader = make_reader<NcclTestsReader>,
      .rules = {
          {kCloses, kOwnLines, R"(# *avg bus bandwidth *: *{busbw_gb_per_sec})"},
          {kOpens, kHint, "# *nthread .*minbytes"},
          {kProgress, kHint, "# .* {_columns:(?:cpu)?time +algbw +busbw .*time +algbw .*}{step=0}"},
          {kFigures, kNone, "# *collective test starting:{model:.*}"},
          {kFigures, kNone, "# *out of bounds values *: *{_wrong}"},
          {kFigures, kNone,
           R"(# +rank +{ranks as index} .*pid +{_pid:\d+} on +{_host:\S+} [^\]]*\] {hardware:.*})"},
          // Every row has the same step, since the sizes start again for each type and
          // operation.
          {kRedraw, kOwnLines,
           R"(\b{_size:\d+} +\d+ +{_type:float|half|double|bfloat16|u?int\d*|f8e\dm\d} +{step=1})"
           R"({_cells:(?:[a-z]+ +)?(?:[-+.\d][-+.\de]* +|n/a +)+?(?:[-+.\de]+|n/a)})"
           R"((?: +\d+-\d+-\d+ [\d:]+)?\s*$)"},
      }};
}

}  // namespace trainbench::logs
