// Tells two runs in one log from one run that several ranks print.
#pragma once

#include <compare>
#include <cstdint>
#include <map>
#include <string>

#include "results/logs/lines.h"

namespace trainbench::logs {

// How far a run has come. What a line does not say is -1, so an opening line precedes all others.
struct RunPosition {
  double epoch = -1;
  double step = -1;

  std::partial_ordering operator<=>(const RunPosition&) const = default;
};

// A run starts again when its position falls back to the first. Ranks that a launcher tags are
// followed apart. An untagged rank that lags also seems to start again, but it does so before the
// run ends, and then prints an ending of its own.
class RunTracker {
 public:
  void advance(const Line& line, RunPosition position);
  // A run may end with several lines; only the first `kind` of them is counted.
  void end(const Line& line, double epoch, int kind);
  void resume() { ranks_.clear(); }
  // So many ranks may each print the whole run, one after another, with no tag.
  void allow_copies(int64_t count) { copies_ = count; }

  // The line on which a second run starts; 0 if there is none.
  [[nodiscard]] int64_t second_run() const;

 private:
  struct Rank {
    RunPosition first;
    RunPosition last;
    double most_steps = -1;
    int64_t starts = 0;
    int64_t restart_line = 0;
    bool restarted_after_end = false;
    bool has_only_endings = false;
    double final_epoch = 0;
    int ending_kind = 0;
    int64_t endings = 0;  // Of the final epoch.
  };

  Rank& rank_of(const Line& line);

  std::map<std::string, Rank> ranks_;
  std::string tag_;  // The latest: a progress bar's later states have none.
  int64_t copies_ = 1;
};

}  // namespace trainbench::logs
