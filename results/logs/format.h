// What every log format's reader shares: the facts that it gathers, line by line.
#pragma once

#include <cstdint>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "results/logs/lines.h"
#include "results/record/record.h"

namespace trainbench {

// The median of a stream in constant memory: exact up to kKept values, then of a random sample.
class RunningMedian {
 public:
  static constexpr size_t kKept = 100000;

  void add(double value);
  [[nodiscard]] std::optional<double> value() const;

 private:
  std::vector<double> kept_;
  uint64_t seen_ = 0;
  uint64_t random_ = 0;
};

// How surely a log is in a format. Lines that many programs print count for less.
enum class Evidence : uint8_t { kNone, kHint, kCommonLines, kOwnLines };

class LogFormat {
 public:
  // `closing_line` is how a complete log ends, for messages.
  LogFormat(std::string format_name, std::string closing_line)
      : name(std::move(format_name)), closing(std::move(closing_line)) {}
  LogFormat(const LogFormat&) = delete;
  LogFormat& operator=(const LogFormat&) = delete;
  virtual ~LogFormat() = default;

  // May throw InputError, which matters only if the log turns out to be in this format.
  virtual void read(const Line& line) = 0;
  // Turns the rates and times into metrics.
  void summarise();

  std::string name;
  std::string closing;
  Record record{.status = Status::kOk};
  Evidence evidence = Evidence::kNone;
  int64_t last_line = 0;     // The last that was one of this format's.
  bool finished = false;     // No progress follows the last closing line.
  bool repeats = false;      // Every epoch ends with the closing line, so it proves little.
  int64_t unseen_steps = 0;  // How many may have run after the last one that was printed.
  std::string error;

 protected:
  void saw(const Line& line, Evidence strength = Evidence::kOwnLines);
  void saw_progress(const Line& line, Evidence strength = Evidence::kOwnLines);
  void saw_closing(const Line& line, Evidence strength = Evidence::kOwnLines);

  // Each does nothing without a value, and invalidates the record if it is not finite.
  void set(const char* metric, std::optional<double> value, const Line& line);
  void set_accuracy(const char* metric, Scan scan, const Line& line);
  void add_rate(std::optional<double> value, const Line& line);
  void add_total(std::optional<double> value, const Line& line);
  void add_epoch_seconds(std::optional<double> value, const Line& line);

  void set_workload(const char* field, const std::string& text);
  void set_workload(const char* field, std::optional<int64_t> count);
  // Keeps only the first problem: a log can repeat one a million times.
  void invalidate(const char* code, const Line& line, const std::string& message);

 private:
  bool is_usable(const char* what, std::optional<double> value, const Line& line);

  std::optional<double> first_rate_;
  RunningMedian later_rates_;
  std::optional<double> first_total_;
  RunningMedian totals_;
  RunningMedian epoch_seconds_;
};

using LogFormats = std::vector<std::unique_ptr<LogFormat>>;

void add_benchmark_formats(LogFormats& formats);  // tf, horovod, nccl-tests, mlperf
void add_training_formats(LogFormats& formats);   // mxnet, pytorch, keras, huggingface

// The lines with which `run --log-format` opens and closes a log, whatever its format.
inline constexpr std::string_view kOpeningMark = "trainbench log opens: ";
inline constexpr std::string_view kClosingMark = "trainbench log closes: ";

}  // namespace trainbench
