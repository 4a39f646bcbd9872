// A seeded simulation of a suite whose configuration keeps changing. docs/history.md publishes the
// figures that it prints.
#include <gtest/gtest.h>

#include <cstdio>
#include <deque>

#include "launch/suite/judge.h"
#include "tests/results/error_rates.h"

namespace trainbench {
namespace {

constexpr int kNights = 1000;
constexpr size_t kNightsKept = 20;
constexpr double kRate = 1000;

// Each gives a field a value that depends on `turn`, so that it changes every time.
struct Edit {
  const char* name;
  void (*apply)(Record& run, const std::string& turn);
  bool is_same_work = true;
};

const std::vector<Edit>& edits() {
  static const std::vector<Edit> kEdits{
      {"a setting", [](Record& run, const std::string& turn) { run.settings["threads"] = turn; }},
      {"a new setting",
       [](Record& run, const std::string& turn) { run.settings["option_" + turn] = "on"; }},
      {"the device",
       [](Record& run, const std::string&) {
         run.workload["device"] = text_of(run.workload, "device") == "cpu" ? "cuda" : "cpu";
       }},
      {"the ranks", [](Record& run, const std::string& turn) { run.workload["ranks"] = turn; }},
      {"the nodes", [](Record& run, const std::string& turn) { run.workload["nodes"] = turn; }},
      {"the batch",
       [](Record& run, const std::string& turn) { run.workload["batch_size"] = turn; }},
      {"the precision",
       [](Record& run, const std::string&) {
         run.workload["precision"] = text_of(run.workload, "precision") == "fp16" ? "fp32" : "fp16";
       }},
      {"the hardware", [](Record& run, const std::string& turn) { run.hardware["name"] = turn; }},
      {"the framework",
       [](Record& run, const std::string& turn) { run.build["framework"] = turn; }},
      {"the image", [](Record& run, const std::string& turn) { run.build["image"] = "a:" + turn; }},
      {"the revision",
       [](Record& run, const std::string& turn) { run.workload["revision"] = turn; }, false},
      {"the image size",
       [](Record& run, const std::string& turn) { run.workload["image_size"] = turn; }, false},
  };
  return kEdits;
}

// One entry with a sanity floor, which every night passes.
class SimulatedSuite {
 public:
  SimulatedSuite(double noise, std::optional<double> max_slowdown)
      : noise_(noise), max_slowdown_(max_slowdown) {
    suite_.tables["floor"] = parse_thresholds(
        "floor", R"({"schema": 1, "tables": [{"metric": "images_per_sec", "above": 1}]})");
    entry_.name = "entry";
    entry_.thresholds = {"floor"};
    present_.workload["model"] = "resnet50";
  }

  // What tonight's verdict would be. The night is not kept.
  Verdict judge(const Record& run) const {
    const PlannedRun planned{.entry = &entry_};
    const HistoryOptions options{.max_slowdown = max_slowdown_, .group = run.group};
    const RecordSet archive{.records = {nights_.begin(), nights_.end()}};
    return judge_night(suite_, {{&planned, run}}, options, archive, {.now = *run.started_at})
        .verdict();
  }

  Record tonight(double rate, const Edit* edit = nullptr) {
    Record run = present_;
    if (edit != nullptr) edit->apply(run, std::to_string(2 + count_));
    run.started_at = 1.7e9 + 86400.0 * count_;
    run.group = unique_name(run.started_at, "nightly");
    run.metrics["images_per_sec"] = random_.around(rate, noise_);
    return run;
  }

  void keep(const Record& run) {
    present_ = nights_.emplace_back(run);
    if (nights_.size() > kNightsKept) nights_.pop_front();
    ++count_;
  }

 private:
  double noise_;
  std::optional<double> max_slowdown_;
  Noise random_{1};
  Suite suite_;
  SuiteEntry entry_;
  Record present_{.status = Status::kOk, .series = "entry"};
  std::deque<Record> nights_;
  int count_ = 0;
};

// A change that costs nothing comes every seventh night, so most series are young. On each night a
// drop is also tried with every kind of change. Returns the share of the real nights that did not
// pass.
double false_alarms(double noise, std::optional<double> max_slowdown, int first_nights) {
  SimulatedSuite suite(noise, max_slowdown);
  for (int night = 0; night < first_nights; ++night) suite.keep(suite.tonight(kRate));
  int alarms = 0;
  for (int night = 0; night < kNights; ++night) {
    for (const Edit& edit : edits()) {
      EXPECT_EQ(suite.judge(suite.tonight(0.8 * kRate, &edit)),
                edit.is_same_work ? Verdict::kFail : Verdict::kInconclusive)
          << "night " << night << ", with a change of " << edit.name;
    }
    const Edit& edit = edits()[night / 7 % edits().size()];
    const Record run = suite.tonight(kRate, night % 7 == 0 && edit.is_same_work ? &edit : nullptr);
    alarms += suite.judge(run) == Verdict::kPass ? 0 : 1;
    suite.keep(run);
  }
  const double share = static_cast<double>(alarms) / kNights;
  std::printf("%6.2f%%  of unchanged nights do not pass\n", 100 * share);
  return share;
}

// docs/history.md gives 1.5% for series that never change.
TEST(ChangedNights, NoDropPassesTheLimitsFromHistory) {
  EXPECT_LE(false_alarms(0.01, std::nullopt, 5), 0.015);
}

TEST(ChangedNights, NoDropPassesTheMaximumSlowdownFromTheSecondNight) {
  EXPECT_LE(false_alarms(0.01, 0.1, 1), 0.015);
}

}  // namespace
}  // namespace trainbench
