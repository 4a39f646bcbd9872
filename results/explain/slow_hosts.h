// Finds the hosts and GPUs that are slow in run after run.
#pragma once

#include <map>

#include "results/record/record.h"
#include "results/report/report.h"

namespace trainbench {

inline constexpr double kHostTolerance = 0.03;

Report empty_hosts_report();

// Keeps only a few numbers of each run, so that it can see every record of a large folder whole.
class HostSurvey {
 public:
  void add(const Record& record);
  // A finding for each host with enough runs, and for each GPU that is not found well.
  [[nodiscard]] Report judge(double tolerance = kHostTolerance) const;
  // Adds the slow ones to another command's report, as warnings and as `slow_hosts`.
  void warn_in(Report& report) const;

  struct Machine {
    std::string host;
    std::string gpu;  // Empty for the host as a whole.

    auto operator<=>(const Machine&) const = default;  // NOLINT(modernize-use-nullptr)
  };
  struct Sample {
    double time;
    double gain;  // The logarithm of its speed over that of its peers.
  };
  struct Run {
    double time;
    double score;  // The logarithm of its speed.
    size_t build;
    std::vector<int> machines;  // In order.
  };

 private:
  int id_of(const Machine& machine);
  void compare_ranks(const Record& record, double time);

  std::map<Machine, int> ids_;
  std::vector<Machine> machines_;
  std::map<int, std::vector<Sample>> within_jobs_;
  std::map<std::string, std::vector<Run>> series_;
};

}  // namespace trainbench
