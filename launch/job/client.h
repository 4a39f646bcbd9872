// Calls a platform's command-line client, within a time limit and until an interruption.
#pragma once

#include <filesystem>
#include <string>

#include "base/clock.h"
#include "base/formats/json.h"
#include "base/system/process.h"
#include "base/system/scratch_folder.h"

namespace trainbench {

struct Reply {
  std::string output;
  std::string error;  // On one line. Empty only if the call succeeded.

  [[nodiscard]] bool mentions(std::string_view text) const {
    return error.find(text) != std::string::npos;
  }
  // The output of a call that succeeded; else throws a RunError with this code.
  const std::string& require(const char* code) const;
  [[nodiscard]] Json json(const char* code) const;
};

// The value at the end of a path of members; null if there is none.
const Json* member_at(const Json& value, std::initializer_list<std::string_view> path);
// The same as text, which is empty if there is none.
std::string text_at(const Json& value, std::initializer_list<std::string_view> path);
// The same for a list.
Json::Array items_at(const Json& value, std::initializer_list<std::string_view> path);

// Not a RunError, so that code which retries after one cannot swallow it.
struct CutShort : std::exception {};

class Client {
 public:
  explicit Client(double seconds) : deadline_(now_seconds() + seconds) {}

  // Both throw CutShort once the time is up, or at an interruption.
  Reply call(const Strings& words, const Fields& environment = {});
  void sleep(double seconds);

  // Starts a new time limit, within which an interruption only repeats a call.
  void begin_cleanup(double seconds);

  bool interrupted() { return supervisor_.interrupted(); }
  [[nodiscard]] std::filesystem::path file(const char* name) const { return scratch_ / name; }

 private:
  double seconds_left();

  Supervisor supervisor_;
  ScratchFolder scratch_;
  double deadline_;
  std::optional<double> final_deadline_;  // The first interruption sets it.
  bool is_cleaning_up_ = false;
};

}  // namespace trainbench
