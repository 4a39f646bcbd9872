// Reads a log in every format at once, and then says which one it is in.
#pragma once

#include <memory>
#include <string>
#include <vector>

#include "results/logs/reader/reader.h"

namespace trainbench::logs {

class FormatRecogniser {
 public:
  // `only` is the name of the one format to try, or empty.
  FormatRecogniser(std::string log_name, const std::string& only);
  FormatRecogniser(const FormatRecogniser&) = delete;
  FormatRecogniser& operator=(const FormatRecogniser&) = delete;
  ~FormatRecogniser();

  void read(const Line& line);
  // Null if the log is in no format, or in none that overrules the user's patterns. Throws
  // InputError if it is in two, holds two runs, or has a value that cannot be read.
  [[nodiscard]] FormatReader* choose(bool has_patterns) const;

 private:
  struct Matcher;
  struct CompiledRule {
    FormatReader* reader;
    const Rule* rule;
    LinePattern pattern;
    std::vector<LinePattern> also;
  };

  bool apply(CompiledRule& rule, const Line& line);
  [[nodiscard]] FormatReader* likeliest(bool has_patterns) const;

  std::string log_name_;
  bool named_;
  std::vector<std::unique_ptr<FormatReader>> readers_;
  std::vector<CompiledRule> rules_;
  std::unique_ptr<Matcher> matcher_;  // Finds all of a line's rules in one pass over it.
  std::vector<int> matches_;
  Captures captures_;
};

}  // namespace trainbench::logs
