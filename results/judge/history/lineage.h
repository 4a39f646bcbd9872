// A suite entry's past. Each change of settings, device or hardware starts another series, and the
// entry's lineage joins them again, so that such a change cannot hide a drop.
#pragma once

#include <map>
#include <optional>
#include <set>
#include <string>
#include <vector>

#include "results/judge/history/series.h"

namespace trainbench {

// What a lineage holds for one metric.
struct Past {
  // The runs of the same work from all its series, as one series; empty if only its own has any.
  std::optional<Series> joined;
  // Earlier runs that cannot be compared with it. Empty once its level is accepted or pinned.
  Runs incomparable;
};

struct Lineage {
  const Series* series = nullptr;
  std::vector<const Series*> others;  // The entry's other series.
  Runs broken;  // Runs of the newest night that failed before they knew their series.

  // The sound runs so far, of all its series, that did the same work as the newest.
  [[nodiscard]] Runs comparable_runs() const;
  [[nodiscard]] Past past(const std::string& metric) const;
};

// Records do not name their entry, so it is known by what a suite fixes for it: the suite's name in
// `group`, the entry's in `series`, and the model, precision and nodes.
class Lineages {
 public:
  explicit Lineages(const std::vector<Series>& all);

  // Only the series itself, unless a suite made its newest run.
  [[nodiscard]] Lineage of(const Series& series) const;

 private:
  // One cell of an entry's matrix, with every series that it has had.
  struct Cell {
    std::string name;   // Without the image's reference, which may change by the night.
    std::string image;  // Without its digest.
    Strings axes;       // The model, precision and nodes.
    std::vector<const Series*> series;
    std::set<std::string> groups;
  };

  static bool may_follow(const Cell& cell, const Cell& other);
  [[nodiscard]] Runs broken_runs(const Series& series, const std::string& suite) const;

  std::map<std::string, std::map<Strings, Cell>> suites_;
  Runs unsound_;
};

}  // namespace trainbench
