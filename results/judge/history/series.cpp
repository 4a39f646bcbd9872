#include "results/judge/history/series.h"

#include <algorithm>
#include <cmath>
#include <map>
#include <nlohmann/json.hpp>

#include "base/system/files.h"
#include "base/text/time.h"
#include "results/record/record_json.h"

namespace trainbench {
namespace {

std::vector<Runs> nights_of(Runs runs) {
  std::ranges::sort(runs, {}, [](const Record* run) { return std::pair(run->started_at, run); });
  std::vector<Runs> nights;
  for (const Record* run : runs) {
    const Record* first = nights.empty() ? nullptr : nights.back().front();
    const bool same_group = first != nullptr && !run->group.empty() && run->group == first->group;
    if (first == nullptr ||
        (!same_group && *run->started_at - *first->started_at >= kNightSeconds)) {
      nights.emplace_back();
    }
    nights.back().push_back(run);
  }
  return nights;
}

// An acceptance moves a pin to the accepted level; the old one would fail it for ever.
Scores pinned_scores(const Series& series, const MetricChoice& metric) {
  const Decision* pin = series.latest("pin");
  if (pin == nullptr) return {};
  const Decision* accept = series.latest("accept");
  if (accept != nullptr && accept > pin) pin = accept;
  const std::vector<double>* values = pin->values.find(metric.name);
  Scores scores = values != nullptr ? *values : Scores();
  for (double& score : scores) score = sign_of(metric.better) * std::log(score);
  return scores;
}

}  // namespace

// The model, and 32 bits folded from the FNV-1a hash of the series key.
std::string series_id(const Record& record) {
  uint64_t hash = 14695981039346656037U;
  for (const unsigned char byte : series_key(record)) hash = (hash ^ byte) * 1099511628211U;
  return fmt::format("{}-{:08x}", slug(text_of(record.workload, "model")),
                     static_cast<uint32_t>(hash ^ (hash >> 32)));
}

Decision read_decision(const std::filesystem::path& path) {
  const JsonFile file = JsonFile::read(path, kMaxRecordFileBytes);
  const Json& json = file.root();
  file.require_schema(json);
  const auto text = [&](const char* name) { return file.text(file.member(json, name), name); };
  const auto time = [&](const char* name) {
    const auto parsed = parse_time(text(name));
    if (!parsed) file.fail(file.member(json, name), "'{}' is not a time", name);
    return *parsed;
  };
  Decision decision{.kind = lower(text("decision")),
                    .series = lower(text("series")),
                    .reason = text("reason"),
                    .decided_at = time("decided_at"),
                    .sequence = parse_integer(text("sequence")).value_or(0),
                    .from = time("from"),
                    .through = time("through")};
  if (!includes({"accept", "pin", "retire"}, decision.kind)) {
    file.fail(json, "{} is not accept, pin or retire", quote(decision.kind));
  }
  for (const auto& [metric, list] : file.object(file.member(json, "values"), "'values'")) {
    for (const Json& item : file.array(list, quote(metric))) {
      const double value = file.number(item, "a value");
      if (!std::isfinite(value) || value <= 0) file.fail(item, "a value must be positive");
      decision.values[metric].push_back(value);
    }
  }
  return decision;
}

std::filesystem::path write_decision(const Decision& decision,
                                     const std::filesystem::path& folder) {
  const JsonOut json{{"schema", 1},
                     {"decision", decision.kind},
                     {"series", decision.series},
                     {"reason", decision.reason},
                     {"decided_at", format_time(decision.decided_at)},
                     {"sequence", decision.sequence},
                     {"from", format_time(decision.from)},
                     {"through", format_time(decision.through)},
                     {"values", JsonOut::object_t(decision.values.begin(), decision.values.end())}};
  std::error_code ignored;  // write_file reports what is wrong.
  std::filesystem::create_directory(folder / "decisions", ignored);
  const auto path =
      folder / "decisions" / (unique_name(decision.decided_at, decision.kind) + ".json");
  write_file(path, json_text(json) + "\n");
  return path;
}

Runs Series::sound_runs() const {
  Runs runs;
  for (const Runs& night : nights) {
    for (const Record* run : night) {
      if (soundness(*run) == Verdict::kPass) runs.push_back(run);
    }
  }
  return runs;
}

const Decision* Series::latest(std::string_view kind) const {
  const Decision* found = nullptr;
  for (const Decision& decision : decisions) {
    if (decision.kind == kind) found = &decision;
  }
  return found;
}

bool Series::is_retired() const {
  const Decision* retire = latest("retire");
  return retire != nullptr && std::floor(*newest().started_at) <= retire->through;
}

std::vector<Series> gather_series(const RecordSet& set) {
  Runs usable;
  for (const Record& record : set.records) {
    if (record.started_at && !is_instrumented(record)) usable.push_back(&record);
  }
  std::map<std::string, std::vector<Decision>> decisions;
  for (const auto& path : set.decisions) {
    Decision decision = read_decision(path);
    decisions[decision.series].push_back(std::move(decision));
  }
  std::vector<Series> all;
  for (auto& [name, runs] : by_series(usable)) {
    Series& series = all.emplace_back(Series{.id = series_id(*runs.front()), .name = name});
    series.nights = nights_of(std::move(runs));
    series.decisions = decisions[series.id];
    std::ranges::sort(series.decisions, {},
                      [](const Decision& d) { return std::pair(d.sequence, d.decided_at); });
  }
  return all;
}

double Track::score(const Record& run) const {
  return sign_of(metric.better) * std::log(*run.metrics.find(metric.name));
}

double Track::value_of(double score) const { return std::exp(sign_of(metric.better) * score); }

std::pair<Runs, Runs> Track::last_two() const {
  if (result.capped) return {capped_after, capped_runs};
  return {nights.size() > 1 ? nights.end()[-2] : Runs(), nights.back()};
}

Runs Track::baseline_runs() const {
  if (result.capped) return capped_after;
  const Baseline& baseline = *result.binding();
  return baseline.nights > 0 ? nights[baseline.first_night + baseline.nights - 1] : Runs();
}

std::optional<Track> follow(const Series& series, const MetricChoice& metric, double tolerance,
                            size_t family, std::optional<double> through) {
  const double sign = sign_of(metric.better);
  NightTest test{.tolerance = -sign * std::log1p(-sign * tolerance),
                 .family = family,
                 .pinned = pinned_scores(series, metric)};
  const Decision* accept = series.latest("accept");
  Track track{.metric = metric};
  std::vector<Scores> scores;
  for (Runs night : series.nights) {
    std::erase_if(night, [&](const Record* run) {
      return soundness(*run) != Verdict::kPass || !has_positive(*run, metric.name) ||
             (through && *run->started_at > *through);
    });
    if (night.empty()) continue;
    if (accept != nullptr && *night.back()->started_at < accept->from) ++test.accepted_from;
    scores.emplace_back();
    for (const Record* run : night) scores.back().push_back(track.score(*run));
    track.nights.push_back(std::move(night));
  }
  if (scores.empty()) return std::nullopt;
  track.result = judge_newest_night(scores, test);
  if (accept != nullptr && std::floor(*track.nights.back().back()->started_at) <= accept->through) {
    track.result.verdict = Verdict::kPass;
  } else if (accept != nullptr && track.result.binding() == nullptr) {
    // A later run of the accepted night, or a series still young: the accepted runs are all there
    // is.
    Series pinned = series;
    pinned.decisions = {*accept};
    pinned.decisions.front().kind = "pin";
    test.pinned = pinned_scores(pinned, metric);
    track.result = judge_newest_night(scores, test);
  }
  return track;
}

}  // namespace trainbench
