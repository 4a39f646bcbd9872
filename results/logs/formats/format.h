// How a log format is described: rules that say what each of its lines means.
#pragma once

#include <concepts>
#include <cstdint>
#include <memory>
#include <string>
#include <utility>
#include <vector>

#include "base/text/text.h"

namespace trainbench::logs {

class FormatReader;

enum class Role : uint8_t {
  kOpens,      // Printed once, as a run starts.
  kHeader,     // Read only before any progress, and after kOpens if the format has such a rule.
  kResumes,    // The run goes on from a checkpoint, so it is no second run.
  kProgress,   // The log is incomplete until a closing line follows.
  kRedraw,     // A progress bar, which counts as progress only if it has moved.
  kFigures,    // Says nothing of how far the run has come.
  kEvaluates,  // Completes the log, unless training is under way.
  kEndsEpoch,  // Completes the log, though more may have been meant to follow.
  kCloses,     // Printed once, as a run ends.
  kFails,      // The program says that the run went wrong.
  kCustom,     // Left to the format's own reader.
};

// How surely a line shows its log to be in a format.
enum class Evidence : uint8_t {
  kNone,
  kHint,
  kScriptLines,  // People copy and alter the program, so --metric overrules it.
  kCommonLines,  // Programs with a format of their own print it too.
  kOwnLines,
};

// A pattern is an RE2 expression in lower case, sought anywhere in a line, with placeholders:
//
//   {name}            a value: a metric, a workload field, or one of the Slots in reader/pattern.h
//   {name as UNIT}    one printed as a `percent`, an `error` (1 - x) or an `index` (from 0)
//   {name:REGEX}      the text that REGEX matches, which may not hold a brace
//   {name=TEXT}       a constant
//   {_name}           a value for the format's own reader
struct Rule {
  Rule(Role its_role, Evidence its_evidence, std::string its_pattern, Strings others)
      : role(its_role),
        evidence(its_evidence),
        pattern(std::move(its_pattern)),
        also(std::move(others)) {}
  Rule(Role its_role, Evidence its_evidence, std::string its_pattern,
       const std::convertible_to<std::string> auto&... others)
      : Rule(its_role, its_evidence, std::move(its_pattern), Strings{std::string(others)...}) {}

  Role role;
  Evidence evidence;
  std::string pattern;
  Strings also;  // Further patterns, each of which may be anywhere in the same line.
};

struct Format {
  std::string name;
  std::string closing;   // How a complete log ends, for messages.
  std::string replaces;  // A format whose lines this one's program prints too.
  // An expression for a last line that needs no newline, since it has all the digits it can have.
  std::string whole_ending;
  // For what rules cannot say.
  std::unique_ptr<FormatReader> (*own_reader)(const Format&) = nullptr;
  std::vector<Rule> rules;  // The first that matches takes the line.
};

template <typename Reader>
std::unique_ptr<FormatReader> make_reader(const Format& format) {
  return std::make_unique<Reader>(format);
}

const std::vector<Format>& log_formats();

Format dgl_format();
Format dllogger_format();
Format gluoncv_format();
Format gluonnlp_format();
Format horovod_format();
Format huggingface_format();
Format keras_format();
Format lightning_format();
Format mlperf_format();
Format mxnet_format();
Format nccl_tests_format();
Format pytorch_format();
Format pytorch_imagenet_format();
Format tf_format();
Format timm_format();
Format torchvision_format();

}  // namespace trainbench::logs
