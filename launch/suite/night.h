// One night's folder: claiming it, finding it again after an interruption, and naming its files.
#pragma once

#include <cstdint>
#include <filesystem>
#include <memory>
#include <string>

#include "base/system/lock.h"
#include "launch/suite/plan/commands.h"

namespace trainbench {

enum class Resume : uint8_t { kIfRecent, kAlways, kNever };

class Night {
 public:
  // Names a new night under `results`, and touches nothing.
  Night(std::filesystem::path results, const std::string& suite_name);

  // Makes the night's folder, or takes over that of an unfinished night with the same plan.
  // Throws InputError if that night is still running.
  void begin(const Suite& suite, const Plan& plan, Resume resume);
  // From now on it is not resumed.
  void finish() const;

  [[nodiscard]] const std::string& group() const { return group_; }
  [[nodiscard]] std::filesystem::path folder() const { return results_ / group_; }
  // Absolute paths. The job's name is new at each call: SageMaker never takes one twice.
  [[nodiscard]] RunFiles files_of(const PlannedRun& run) const;
  // What was resumed, or why something was not.
  [[nodiscard]] const Strings& notes() const { return notes_; }

 private:
  struct Unfinished {
    std::string group;
    std::string plan;
    bool is_recent = false;
  };

  std::vector<Unfinished> unfinished_nights(const std::string& suite_name, Resume resume);

  std::filesystem::path results_;
  std::string group_;
  std::unique_ptr<FileLock> lock_;
  Strings notes_;
};

}  // namespace trainbench
