#include "launch/suite/night.h"

#include <algorithm>
#include <cmath>
#include <nlohmann/json.hpp>

#include "base/digest.h"
#include "base/release.h"
#include "base/system/files.h"

namespace trainbench {
namespace {

namespace fs = std::filesystem;

constexpr const char* kStateName = ".unfinished.json";
constexpr const char* kLockName = ".lock";
constexpr size_t kMaxStateBytes = size_t{2} << 20;
constexpr double kChoosingSeconds = 60;
constexpr double kCleanUpSeconds = 2;  // What a killed suite started takes a moment to end.

// The digest covers all that decides what is measured. It leaves out comments and limits, so that
// they can be corrected before a night is resumed.
std::string digest_of(const Suite& suite, const Plan& plan) {
  uint32_t sum = digest(std::string(release()));
  for (const PlannedRun& run : plan) {
    const std::string text =
        fmt::format("{}\n{}\n{}\n{}", run.label(), run.skipped, run.entry->timeout_seconds,
                    script_for(suite, run, RunFiles("/run", "job")));
    sum = digest(text, sum);
  }
  return fmt::format("{:08x}", sum);
}

// The result has no dash at either end, and never two in a row.
std::string tidy_slug(const std::string& text, size_t longest) {
  Strings words = split(slug(text).substr(0, longest), '-');
  std::erase(words, "");
  return words.empty() ? "run" : join(words, "-");
}

// A record is dated to the second, and history orders those of one second by their names.
std::string group_for(const std::string& suite_name) {
  const double now = current_time();
  std::string name = unique_name(now, tidy_slug(suite_name, 40));
  const auto milliseconds = static_cast<int>(1000 * std::fmod(now, 1));
  return name.replace(name.rfind('-') + 1, 3, fmt::format("{:03}", milliseconds));
}

std::string random_suffix(const std::string& name) { return name.substr(name.rfind('-') + 1); }

}  // namespace

Night::Night(fs::path results, const std::string& suite_name)
    : results_(std::move(results)), group_(group_for(suite_name)) {}

// Newest first.
std::vector<Night::Unfinished> Night::unfinished_nights(const std::string& suite_name,
                                                        Resume resume) {
  std::vector<Unfinished> nights;
  std::error_code error;
  for (const fs::directory_entry& folder : fs::directory_iterator(results_, error)) {
    const fs::path path = folder.path() / kStateName;
    if (!fs::exists(path, error)) continue;
    try {
      const JsonFile file(path, read_file(path, kMaxStateBytes));
      const Json& state = file.root();
      file.require_schema(state);
      const auto text = [&](const char* key) { return file.text(file.member(state, key), key); };
      if (text("suite") != suite_name) continue;
      const double age = current_time() - parse_time(text("started_at")).value_or(0);
      nights.push_back({folder.path().filename(), text("plan"), age < kNightSeconds});
    } catch (const InputError& damage) {
      if (resume == Resume::kAlways) throw;
      notes_.push_back(fmt::format("cannot resume a night: {}", damage.what()));
    }
  }
  std::ranges::sort(nights, std::greater(), &Unfinished::group);
  return nights;
}

void Night::begin(const Suite& suite, const Plan& plan, Resume resume) {
  make_folder(results_);
  const FileLock choosing(results_ / kLockName, kChoosingSeconds);
  if (!choosing.is_held()) throw InputError("{}: another suite keeps it locked", results_.string());
  const std::string own_plan = digest_of(suite, plan);
  std::string changed;
  for (const Unfinished& night : unfinished_nights(suite.name, resume)) {
    const fs::path place = results_ / night.group;
    const bool is_same = night.plan == own_plan;
    const bool is_wanted =
        resume == Resume::kAlways || (resume == Resume::kIfRecent && night.is_recent);
    auto lock = std::make_unique<FileLock>(place / kLockName, is_same ? kCleanUpSeconds : 0);
    std::error_code ignored;
    if (!fs::exists(place / kStateName, ignored)) continue;  // It ended while we waited.
    if (!is_same) {
      if (lock->is_held() && is_wanted && changed.empty()) changed = place;
    } else if (!lock->is_held()) {
      // Two at once would spoil each other's figures.
      throw InputError("this suite is running already, in {}", place.string());
    } else if (is_wanted) {
      group_ = night.group;
      lock_ = std::move(lock);
      notes_.push_back(fmt::format("resumed the interrupted night {}", group_));
      return;
    } else {
      fs::remove(place / kStateName, ignored);  // The new night takes its place.
      notes_.push_back(fmt::format("{} was interrupted, and stays incomplete", place.string()));
    }
  }
  const std::string refusal = fmt::format(
      "{} is not resumed: it was begun with another suite file, options or release", changed);
  if (resume == Resume::kAlways) {
    throw InputError("--resume: {}", changed.empty()
                                         ? fmt::format("{} has no unfinished night of {}",
                                                       results_.string(), quote(suite.name))
                                         : refusal);
  }
  if (!changed.empty()) notes_.push_back(refusal);
  make_folder(folder());
  lock_ = std::make_unique<FileLock>(folder() / kLockName, 0);
  const JsonOut state{{"schema", 1},
                      {"suite", suite.name},
                      {"plan", own_plan},
                      {"started_at", format_time(current_time())}};
  write_file(folder() / kStateName, json_text(state) + "\n");
}

void Night::finish() const {
  std::error_code error;
  fs::remove(folder() / kStateName, error);
  if (error) throw InputError("{}: cannot end the night: {}", folder().string(), error.message());
}

RunFiles Night::files_of(const PlannedRun& run) const {
  // The night's time and its random suffix keep the names apart in S3, where nights share a folder.
  const std::string stem =
      fmt::format("{}-{:03}-{}-{}", group_.substr(0, group_.find('-')), run.number,
                  tidy_slug(run.label(), 40), random_suffix(group_));
  // Short enough for Kubernetes to add "-worker-N".
  const std::string job = fmt::format("tb-{}-{}", tidy_slug(run.label(), 24),
                                      random_suffix(unique_name({}, "")).substr(0, 8));
  return {fs::absolute(folder()).lexically_normal() / stem, job};
}

}  // namespace trainbench
