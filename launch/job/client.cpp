#include "launch/job/client.h"

#include <algorithm>
#include <thread>

#include "base/system/files.h"

namespace trainbench {
namespace {

namespace fs = std::filesystem;

constexpr size_t kMaxReplyBytes = size_t{256} << 20;
// A client that hangs is tried again, instead of using up the job's time.
constexpr double kLongestCallSeconds = 300;
// After a signal, the command must exit within a minute.
constexpr double kSecondsAfterInterruption = 45;

std::string tail_on_one_line(const std::string& text) {
  constexpr size_t kLongest = 1000;
  Strings lines = split(text.substr(text.size() - std::min(text.size(), kLongest)), '\n');
  std::erase(lines, "");
  return join(lines, " ");
}

}  // namespace

const std::string& Reply::require(const char* code) const {
  if (!error.empty()) throw RunError(code, "{}", error);
  return output;
}

Json Reply::json(const char* code) const {
  try {
    return JsonFile("the client's reply", require(code)).root();
  } catch (const InputError& unreadable) {
    throw RunError(code, "{}", unreadable.what());
  }
}

const Json* member_at(const Json& value, std::initializer_list<std::string_view> path) {
  const Json* found = &value;
  for (const std::string_view name : path) {
    if (found != nullptr) found = found->find(name);
  }
  return found;
}

std::string text_at(const Json& value, std::initializer_list<std::string_view> path) {
  const Json* found = member_at(value, path);
  return found != nullptr ? found->spelling() : "";
}

Json::Array items_at(const Json& value, std::initializer_list<std::string_view> path) {
  const Json* found = member_at(value, path);
  return found != nullptr && found->array() != nullptr ? *found->array() : Json::Array();
}

void Client::begin_cleanup(double seconds) {
  is_cleaning_up_ = true;
  deadline_ = now_seconds() + seconds;
}

double Client::seconds_left() {
  if (interrupted() && !final_deadline_)
    final_deadline_ = now_seconds() + kSecondsAfterInterruption;
  const double left = std::min(deadline_, final_deadline_.value_or(deadline_)) - now_seconds();
  if (left <= 0 || (final_deadline_ && !is_cleaning_up_)) throw CutShort();
  return left;
}

Reply Client::call(const Strings& words, const Fields& environment) {
  Invocation launch{
      .words = words, .log = file("errors"), .output = file("output"), .environment = environment};
  Exit exit;
  do {
    launch.timeout_seconds = std::min(seconds_left(), kLongestCallSeconds);
    exit = supervisor_.run(launch);
  } while (exit.interrupted);
  if (exit.timed_out) {
    seconds_left();
    return {.error = words.front() + " did not answer"};
  }
  if (exit.status == 0) return {.output = read_file(launch.output, kMaxReplyBytes)};
  return {.error = fmt::format("{} exited with status {}: {}", words.front(), exit.status,
                               tail_on_one_line(read_file(launch.log, kMaxReplyBytes)))};
}

void Client::sleep(double seconds) {
  const double end = now_seconds() + seconds;
  while (now_seconds() < end) {
    std::this_thread::sleep_for(std::chrono::duration<double>(std::min(seconds_left(), 0.05)));
  }
}

}  // namespace trainbench
