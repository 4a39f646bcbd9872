#include "results/logs/reader/runs.h"

#include <re2/re2.h>

#include <algorithm>

namespace trainbench::logs {

RunTracker::Rank& RunTracker::rank_of(const Line& line) {
  constexpr size_t kMostRanks = 20000;
  // Those of mpirun, torchrun, kubectl, srun and Docker Compose.
  static const RE2 tag(
      R"((\[(?:\d+,|rank ?\d|default\d|pod/)[^\]]{0,99}\]|(?:^|\s)\d{1,9}: |^\S{1,99} +\| ))",
      RE2::Latin1);
  const std::string_view prefix = line.prefixed.substr(0, line.prefixed.size() - line.raw.size());
  if (!prefix.empty() && ranks_.size() < kMostRanks &&
      (tag_.empty() || prefix.find(tag_) == std::string_view::npos)) {
    RE2::PartialMatch({prefix.begin(), prefix.size()}, tag, &tag_);
  }
  return ranks_[tag_];
}

void RunTracker::advance(const Line& line, RunPosition position) {
  Rank& rank = rank_of(line);
  if (rank.starts == 0) rank.first = rank.last = position;
  // A second run may print its first line at a later step than the first run did.
  const double second_epoch = rank.first.epoch + 1;
  const bool back_in_first_epoch =
      position.epoch < std::min(second_epoch, rank.last.epoch) &&
      (2 * position.step <= rank.most_steps || rank.final_epoch >= second_epoch);
  if (position <= rank.first || back_in_first_epoch) {
    ++rank.starts;
    if (position < rank.last || rank.endings > 0) {
      if (rank.restart_line == 0) rank.restart_line = line.number;
      rank.restarted_after_end = rank.endings > 0;
    }
  }
  rank.last = position;
  rank.most_steps = std::max(rank.most_steps, position.step);
}

void RunTracker::end(const Line& line, double epoch, int kind) {
  Rank& rank = rank_of(line);
  if (rank.starts == 0) rank.has_only_endings = true;
  if (rank.has_only_endings && (rank.starts == 0 || epoch != rank.last.epoch)) {
    advance(line, {.epoch = epoch});
  }
  if (rank.endings == 0 || epoch > rank.final_epoch) {
    rank.final_epoch = epoch;
    rank.ending_kind = kind;
    rank.endings = 1;
    rank.restarted_after_end = false;
  } else if (epoch == rank.final_epoch && kind == rank.ending_kind) {
    ++rank.endings;
  }
}

int64_t RunTracker::second_run() const {
  for (const auto& [tag, rank] : ranks_) {
    const bool too_many = rank.restarted_after_end && (rank.starts > copies_ || !tag.empty());
    if (rank.restart_line > 0 && (too_many || rank.starts > rank.endings)) return rank.restart_line;
  }
  return 0;
}

}  // namespace trainbench::logs
