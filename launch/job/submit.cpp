// Submits a job, waits for it, recovers its record and cleans up, on any platform.
#include <algorithm>
#include <csignal>
#include <functional>

#include "base/text/console.h"
#include "base/text/time.h"
#include "launch/job/client.h"
#include "launch/job/job.h"
#include "launch/job/job_log.h"
#include "launch/job/outcome.h"

namespace trainbench {
namespace {

using Phase = JobState::Phase;

constexpr double kLongestPauseSeconds = 15;
// Each step of the clean-up has its own time limit. The job is stopped before any slow download.
constexpr double kLogSeconds = 10;
constexpr double kStopSeconds = 30;
constexpr double kDownloadSeconds = 600;
constexpr int kTries = 4;

class Submission {
 public:
  Submission(Platform& platform, const JobRequest& request, std::FILE* stream)
      : platform_(platform), request_(request), log_(stream), client_(request.timeout_seconds) {}

  Record run(const Record& planned) {
    start_and_wait();
    if (input_error() && !is_submitted_) return failed(planned, cause_->code, cause_->message);
    // A job that has ended costs nothing more, and its log may go when it does.
    attempt(has_ended_ && !client_.interrupted() ? kDownloadSeconds : kLogSeconds,
            [&] { finish_log(); });
    const std::string stop_error = attempt(kStopSeconds, [&] { stop(); });
    Record record = conclude(is_submitted_ ? recover() : std::nullopt, planned);
    if (!stop_error.empty()) {
      record.warn("job_not_stopped", fmt::format("the job may still exist ({}); remove it with: {}",
                                                 stop_error, shell_line(platform_.stop_command())));
    }
    return record;
  }

  [[nodiscard]] const std::string* input_error() const {
    return cause_ && cause_->code == kBadInput ? &cause_->message : nullptr;
  }

 private:
  void start_and_wait() {
    try {
      platform_.submit(client_);
      is_submitted_ = true;
      wait();
    } catch (const CutShort&) {
      const std::string state = is_submitted_ ? "last seen as " + state_ : "still being submitted";
      if (client_.interrupted()) {
        end_with("interrupted", "interrupted, with the job " + state);
      } else {
        end_with("timeout", fmt::format("--timeout {} was reached, with the job {}",
                                        format_duration(request_.timeout_seconds), state));
      }
      // A request that was cut short may yet arrive, and must not do so after the one to stop.
      if (!is_submitted_) attempt(kLogSeconds, [&] { client_.sleep(2); });
    } catch (const std::exception& error) {
      end_with(code_of(error), error.what());
    }
  }

  void wait() {
    for (double pause = 0.2;; pause = std::min(1.25 * pause, kLongestPauseSeconds)) {
      const JobState state = poll();
      if (state.description != state_) {
        print_diagnostic("job", request_.name + ": " + state.description);
      }
      state_ = state.description;
      has_ended_ = state.phase != Phase::kActive;
      if (state.phase == Phase::kSucceeded) return;
      if (has_ended_) {
        end_with(state.phase == Phase::kTimedOut ? "timeout" : "job_failed",
                 "the job ended as " + state_);
        return;
      }
      follow_log();
      client_.sleep(pause);
    }
  }

  // A brief outage of the control plane must not fail the job.
  JobState poll() {
    try {
      return platform_.poll(client_);
    } catch (const RunError& error) {
      if (std::string_view(error.code()) != "no_answer") throw;
      return {.description = fmt::format("unknown ({})", error.what())};
    }
  }

  void end_with(std::string code, std::string message) {
    cause_ = Problem{.code = std::move(code), .message = std::move(message)};
  }

  // Returns why `step` failed, or nothing.
  std::string attempt(double seconds, const std::function<void()>& step) {
    client_.begin_cleanup(seconds);
    try {
      step();
      return "";
    } catch (const CutShort&) {
      return "the platform did not answer in time";
    } catch (const std::exception& error) {
      return error.what();
    }
  }

  void stop() {
    for (int tries = 1;; ++tries) {
      try {
        platform_.stop(client_);
        return;
      } catch (const RunError&) {
        // What refused the job will most likely refuse this too.
        if (!is_submitted_ && cause_->code == "job_refused") return;
        if (tries == kTries) throw;
        client_.sleep(tries);
      }
    }
  }

  void follow_log() {
    if (!is_submitted_) return;
    try {
      std::string text = platform_.log(client_);
      if (text.empty()) return;
      log_error_.clear();
      log_.update(std::move(text));
    } catch (const RunError& error) {
      log_error_ = error.what();
    }
  }

  void finish_log() {
    follow_log();
    for (int tries = 1; has_ended_ && !log_error_.empty() && tries < kTries; ++tries) {
      client_.sleep(tries);
      follow_log();
    }
  }

  std::optional<Record> recover() {
    std::optional<Record> record;
    const std::string trouble =
        attempt(kDownloadSeconds, [&] { record = platform_.stored_record(client_); });
    attempt(kLogSeconds, [&] { follow_log(); });
    log_.close();
    if (!trouble.empty()) clues_.push_back(trouble);
    if (log_.empty() && !log_error_.empty()) {
      clues_.push_back("its log is missing: " + log_error_);
      if (record) print_diagnostic("job", request_.name + ": " + clues_.back());
    }
    return record ? record : log_.find_record(client_.file("log"), clues_);
  }

  [[nodiscard]] Record conclude(std::optional<Record> record, const Record& planned) const {
    if (!record) {
      Problem cause =
          cause_.value_or(Problem{.code = "no_record", .message = "the job ended as " + state_});
      if (is_submitted_) cause.message += ", and left no record";
      for (const std::string& clue : clues_) cause.message += "; " + clue;
      return failed(planned, cause.code, cause.message);
    }
    require_size(*record, request_.nodes, request_.ranks_per_node);
    if (!cause_) return *record;
    if (soundness(*record) == Verdict::kPass) {
      record->warn("job_failed", "after the run had finished: " + cause_->message);
      return *record;
    }
    // A run that was stopped from outside cannot know the cause. Any other run reports its own.
    const bool was_stopped =
        is_unfinished(*record) ||
        std::ranges::count(record->problems, "interrupted", &Problem::code) > 0 ||
        cause_->code != "job_failed";
    return was_stopped ? failed(*record, cause_->code, cause_->message) : *record;
  }

  Platform& platform_;
  const JobRequest& request_;
  JobLog log_;
  Client client_;
  bool is_submitted_ = false;
  bool has_ended_ = false;
  std::string state_ = "submitted";
  std::optional<Problem> cause_;  // Why the job did not succeed.
  Strings clues_;                 // They may explain why there is no record.
  std::string log_error_;
};

}  // namespace

Record submit_job(Platform& platform, const JobRequest& request, const Record& planned,
                  RecordOutput& output, std::FILE* log) {
  output.write_provisional(failed(planned, "unfinished",
                                  "the job " + request.name + " has not ended, or was abandoned"));
  // A closed pipe must not end us before the job is stopped. Children do not inherit a handler.
  std::signal(SIGPIPE, [](int) {});
  Submission submission(platform, request, log);
  Record record = submission.run(planned);
  output.write_or_print(record);
  if (const std::string* message = submission.input_error()) throw InputError("{}", *message);
  return record;
}

}  // namespace trainbench
