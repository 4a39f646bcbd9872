#include "launch/job/client.h"

#include <algorithm>
#include <cstdlib>
#include <thread>

#include "base/clock.h"
#include "base/system/files.h"

namespace trainbench {
namespace {

namespace fs = std::filesystem;

constexpr size_t kMaxReplyBytes = size_t{256} << 20;
// A client that hangs is tried again, instead of using up the job's time.
constexpr double kLongestCallSeconds = 300;
// Whoever sent the signal is promised an end within a minute.
constexpr double kSecondsAfterInterruption = 45;

std::string last_words(const std::string& text) {
  constexpr size_t kLongest = 1000;
  Strings lines = split(text.substr(text.size() - std::min(text.size(), kLongest)), '\n');
  std::erase(lines, "");
  return join(lines, " ");
}

const Json* member_at(const Json& value, std::initializer_list<std::string_view> path) {
  const Json* found = &value;
  for (const std::string_view name : path) {
    if (found != nullptr) found = found->find(name);
  }
  return found;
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

std::string text_at(const Json& value, std::initializer_list<std::string_view> path) {
  const Json* found = member_at(value, path);
  return found != nullptr ? found->spelling() : "";
}

Json::Array items_at(const Json& value, std::initializer_list<std::string_view> path) {
  const Json* found = member_at(value, path);
  return found != nullptr && found->array() != nullptr ? *found->array() : Json::Array();
}

void Client::allow(double seconds) { deadline_ = now_seconds() + seconds; }

void Client::insist(double seconds) {
  insists_ = true;
  allow(seconds);
}

double Client::seconds_left() {
  if (interrupted() && !last_moment_) last_moment_ = now_seconds() + kSecondsAfterInterruption;
  const double left = std::min(deadline_, last_moment_.value_or(deadline_)) - now_seconds();
  if (left <= 0 || (last_moment_ && !insists_)) throw CutShort();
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
                               last_words(read_file(launch.log, kMaxReplyBytes)))};
}

void Client::sleep(double seconds) {
  const double end = now_seconds() + seconds;
  while (now_seconds() < end) {
    std::this_thread::sleep_for(std::chrono::duration<double>(std::min(seconds_left(), 0.05)));
  }
}

}  // namespace trainbench
