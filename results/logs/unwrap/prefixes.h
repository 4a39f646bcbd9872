// The tags and timestamps that launchers and log collectors put before a job's lines.
#pragma once

#include <cstddef>
#include <functional>
#include <map>
#include <string>
#include <string_view>

namespace trainbench {

// The length of the launchers' tags, timestamps and loggers' names that `text` starts with.
size_t prefix_length(std::string_view text);

// mpirun tags each write and not each line, so a tag can fall inside a number, and another rank's
// text can follow it. This puts each rank's lines together again.
class TaggedWrites {
 public:
  // Takes a line with its prefix, and the prefix's length.
  using Consume = std::function<void(std::string_view, size_t)>;

  // `goes_on` says that only a carriage return ended the text, so the next has the same writer.
  void take(std::string_view text, bool goes_on, const Consume& consume);
  // Gives up the lines that were never ended.
  void finish(const Consume& consume);

 private:
  struct Unfinished {
    std::string text;
    size_t prefix = 0;
  };

  void hold(std::string_view text, size_t prefix, const Consume& consume);
  void end_line(std::string_view text, size_t prefix, const Consume& consume);

  std::map<std::string, Unfinished> unfinished_;
  size_t unfinished_bytes_ = 0;
  std::string writer_;
  bool tags_end_in_space_ = true;  // As Open MPI 5's do.
};

}  // namespace trainbench
