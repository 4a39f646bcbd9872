// The record of one run: the boundary between measuring and judging.
#pragma once

#include <cstdint>
#include <filesystem>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "base/formats/fields.h"
#include "results/record/verdict.h"

namespace trainbench {

enum class Status : uint8_t { kOk, kInvalid, kFailed, kTimeout };
enum class Severity : uint8_t { kWarning, kError };

// A record must have a model; this one counts as absent.
inline constexpr std::string_view kUnknownModel = "unknown";

struct Problem {
  std::string code;
  Severity severity = Severity::kError;
  std::string message;
  std::optional<int> rank;

  bool operator==(const Problem&) const = default;
};

struct Host {
  std::string name;
  std::vector<int> ranks;
  std::vector<std::string> devices;

  bool operator==(const Host&) const = default;
};

// Python packages as "name==version", in order; null if they are not known. Equal lists are one
// object, since a year of records would otherwise hold the same hundreds of names each.
using Packages = std::shared_ptr<const std::vector<std::string>>;
Packages shared_packages(std::vector<std::string> packages);

// docs/records.md describes each field. Empty texts are not stored.
struct Record {
  Status status = Status::kFailed;   // A record is untrusted until it is marked `ok`.
  std::optional<double> started_at;  // See base/text/time.h.
  std::string series;
  std::string group;
  std::string pair;
  std::string log;
  Fields workload;
  Fields settings;
  Fields build;
  Fields hardware;
  Fields libraries;
  Fields library_paths;
  Fields environment;  // The variables that affect speed, and `transport`.
  Packages packages;
  Fields op_ms;   // A step's time in each kind of op, from a few steps after the timed ones.
  Fields tuning;  // What the tuner chose. It varies by launch, so it is no part of a series.
  std::vector<Host> hosts;
  std::vector<Fields> ranks;  // Each rank's `rank`, `host`, and its own value of some metrics.
  Fields labels;
  Metrics metrics;
  std::vector<Problem> problems;

  std::string source;  // Where it was read from; not stored.

  // One of the maps above by its name in JSON, which must exist: "workload".
  [[nodiscard]] const Fields& section(std::string_view name) const;

  // Adds a problem of severity `error`, and turns an `ok` status into `invalid`.
  void invalidate(std::string code, std::string message, std::optional<int> rank = {});
  void warn(std::string code, std::string message, std::optional<int> rank = {});

  bool operator==(const Record&) const = default;
};

// Marks `record` as ended by this cause, which goes before its other problems.
Record failed(Record record, std::string code, std::string message, std::optional<int> rank = {});
// `hardware` without a name that was only detected around another program's job. Such a name
// explains a change, but chooses no series or table: the job may have used something else.
Fields stated_hardware(const Record& record);
// Whether `run` or another of our commands measured it, with whichever engine.
bool is_own_engine(std::string_view engine);
// Whether the record is still the one that a run keeps on disk while it works.
bool is_unfinished(const Record& record);

std::string_view name_of(Status status);
std::string_view name_of(Severity severity);

// JSON has no NaN or infinity, so this drops such metrics and invalidates the record. Reading and
// writing both do it.
void drop_non_finite_metrics(Record& record);

// kPass if the figures can be trusted: status `ok`, no error among the problems, every metric
// finite. Otherwise kInvalid or kTimeout.
Verdict soundness(const Record& record);
// Why soundness() is not kPass, in one line.
std::string why_unsound(const Record& record);

// Whether `settings.profile` or `settings.capture` slowed the run, which bars it as a baseline.
bool is_instrumented(const Record& record);
// Why the run is unsound or instrumented; empty if it can be a baseline.
std::string why_no_baseline(const Record& record);

// One line if `indent` is negative. There is no newline at the end.
std::string to_json_text(const Record& record, int indent = 2);

// "20260301T020000Z-LABEL-RANDOM": sorts by time, and concurrent jobs never share one.
std::string unique_name(std::optional<double> time, std::string_view label);
std::optional<double> time_in_unique_name(std::string_view name);

// Where a record goes: a file, a uniquely named file in a folder, or standard output.
class RecordOutput {
 public:
  // `destination` is "-", a folder (it exists or ends in "/", and is then created), or a file.
  // Throws InputError if it cannot be written. Empty means nowhere.
  explicit RecordOutput(const std::string& destination = "");

  // Writes the record that remains if the process dies. Standard output gets nothing.
  void write_provisional(const Record& record);
  // Replaces the earlier record in one step. Standard output takes only the first call.
  void write(const Record& record);
  // The same for a run's last record. If it cannot be written, prints it and throws RunError.
  void write_or_print(const Record& record);

  [[nodiscard]] bool is_standard_output() const { return standard_output_; }
  // Empty for standard output and, for a folder, until the first write names the file.
  [[nodiscard]] const std::filesystem::path& path() const { return path_; }

 private:
  std::filesystem::path folder_;
  std::filesystem::path path_;
  bool standard_output_ = false;
  bool printed_ = false;
};

// The records in a file ("-" is standard input): one object, one a line, or a list of them.
// Throws InputError, naming the file and line.
std::vector<Record> read_records(const std::filesystem::path& path);

}  // namespace trainbench
