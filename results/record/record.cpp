#include "results/record/record.h"

#include <algorithm>
#include <array>
#include <cmath>
#include <map>
#include <mutex>
#include <random>
#include <utility>

#include "base/error.h"
#include "base/system/files.h"
#include "base/system/outcome.h"
#include "base/text/console.h"
#include "base/text/text.h"
#include "base/text/time.h"

namespace trainbench {
namespace {

namespace fs = std::filesystem;

const Problem* first_error(const Record& record) {
  const auto found = std::ranges::find(record.problems, Severity::kError, &Problem::severity);
  return found != record.problems.end() ? &*found : nullptr;
}

std::string first_non_finite(const Metrics& metrics) {
  for (const auto& [name, value] : metrics) {
    if (!std::isfinite(value)) return fmt::format("{} is {}", name, value);
  }
  return "";
}

}  // namespace

void Record::invalidate(std::string code, std::string message, std::optional<int> rank) {
  problems.push_back({std::move(code), Severity::kError, std::move(message), rank});
  if (status == Status::kOk) status = Status::kInvalid;
}

void Record::warn(std::string code, std::string message, std::optional<int> rank) {
  problems.push_back({std::move(code), Severity::kWarning, std::move(message), rank});
}

Record failed(Record record, std::string code, std::string message, std::optional<int> rank) {
  record.status = code == "timeout" ? Status::kTimeout : Status::kFailed;
  record.problems.insert(record.problems.begin(),
                         {std::move(code), Severity::kError, std::move(message), rank});
  return record;
}

Packages shared_packages(Strings packages) {
  static std::mutex mutex;
  static std::map<size_t, std::weak_ptr<const Strings>> known;  // By their hashes.
  std::ranges::sort(packages);
  const std::scoped_lock lock(mutex);
  auto& alike = known[std::hash<std::string>()(join(packages))];
  Packages shared = alike.lock();
  if (!shared || *shared != packages)
    alike = shared = std::make_shared<Strings>(std::move(packages));
  return shared;
}

Fields stated_hardware(const Record& record) {
  Fields hardware = record.hardware;
  if (hardware.contains("detected")) hardware.erase("name");
  hardware.erase("detected");
  return hardware;
}

bool is_own_engine(std::string_view engine) {
  return engine == "trainbench" || engine.starts_with("trainbench-");
}

bool is_unfinished(const Record& record) {
  return !record.problems.empty() && record.problems.front().code == "unfinished";
}

std::string_view name_of(Status status) {
  constexpr std::array kNames{"ok", "invalid", "failed", "timeout"};
  return kNames.at(static_cast<size_t>(status));
}

std::string_view name_of(Severity severity) {
  return severity == Severity::kError ? "error" : "warning";
}

void drop_non_finite_metrics(Record& record) {
  if (first_non_finite(record.metrics).empty()) return;
  for (const auto& [name, value] : Metrics(record.metrics)) {
    if (std::isfinite(value)) continue;
    record.invalidate("non_finite_metric", fmt::format("{} is {}", name, value));
    record.metrics.erase(name);
  }
}

Verdict soundness(const Record& record) {
  if (record.status == Status::kTimeout) return Verdict::kTimeout;
  const bool sound = record.status == Status::kOk && first_error(record) == nullptr &&
                     first_non_finite(record.metrics).empty();
  return sound ? Verdict::kPass : Verdict::kInvalid;
}

std::string why_unsound(const Record& record) {
  const Problem* error = first_error(record);
  // Under --strict a warning alone invalidates a run.
  if (error == nullptr && record.status == Status::kInvalid && !record.problems.empty())
    error = &record.problems.front();
  std::string cause = first_non_finite(record.metrics);
  if (error != nullptr) cause = error->message.empty() ? error->code : error->message;
  if (record.status == Status::kOk) return "the run reports an error: " + cause;
  return fmt::format("the run's status is {}{}{}", name_of(record.status),
                     cause.empty() ? "" : ": ", cause);
}

bool is_instrumented(const Record& record) {
  return std::ranges::any_of(std::array{"profile", "capture"}, [&](const char* name) {
    const Scalar* value = record.settings.find(name);
    return value != nullptr && !includes({"false", "0", ""}, value->canonical());
  });
}

std::string why_no_baseline(const Record& record) {
  if (soundness(record) != Verdict::kPass) return why_unsound(record);
  return is_instrumented(record) ? "it was profiled or captured" : "";
}

// Random, not the host and process id: containers that share a folder reuse both.
std::string unique_name(std::optional<double> time, std::string_view label) {
  std::string stamp = time ? format_time(*time) : "undated";
  std::erase_if(stamp, [](char c) { return c == '-' || c == ':'; });
  std::random_device random;
  return fmt::format("{}-{}-{:08x}{:04x}", stamp, slug(label), random(), random() & 0xFFFF);
}

std::optional<double> time_in_unique_name(std::string_view name) {
  if (name.size() < 16) return std::nullopt;
  return parse_time(fmt::format("{}-{}-{}:{}:{}", name.substr(0, 4), name.substr(4, 2),
                                name.substr(6, 5), name.substr(11, 2), name.substr(13, 3)));
}

RecordOutput::RecordOutput(const std::string& destination) : standard_output_(destination == "-") {
  if (destination.empty() || standard_output_) return;
  std::error_code error;
  if (destination.ends_with('/') || fs::is_directory(destination, error)) {
    folder_ = destination;
    make_folder(folder_);
    require_writable(folder_ / "record.json");
  } else {
    path_ = destination;
    require_writable(path_);
  }
}

void RecordOutput::write_or_print(const Record& record) {
  try {
    write(record);
  } catch (const InputError& error) {
    print_output(to_json_text(record, -1) + "\n", stderr);
    throw RunError("record_not_written", "{}; the record is printed above", error.what());
  }
}

void RecordOutput::write_provisional(const Record& record) {
  // A pipe or a terminal cannot take a record back.
  std::error_code ignored;
  if (!standard_output_ && !fs::is_other(path_, ignored)) write(record);
}

void RecordOutput::write(const Record& record) {
  if (standard_output_ && !std::exchange(printed_, true)) {
    print_output(to_json_text(record, -1) + "\n");
  }
  if (path_.empty() && !folder_.empty()) {
    path_ = folder_ / (unique_name(record.started_at, text_of(record.workload, "model")) + ".json");
  }
  if (path_.empty()) return;
  const bool has_ended = record.status == Status::kOk || record.status == Status::kInvalid;
  write_outcome(path_, to_json_text(record) + "\n",
                has_ended ? Outcome::kResult : Outcome::kFailure);
}

}  // namespace trainbench
