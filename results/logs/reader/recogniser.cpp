#include "results/logs/reader/recogniser.h"

#include <re2/set.h>

#include <algorithm>
#include <stdexcept>
#include <utility>

#include "base/error.h"

namespace trainbench::logs {

struct FormatRecogniser::Matcher {
  RE2::Set set{RE2::Latin1, RE2::UNANCHORED};
};

FormatRecogniser::FormatRecogniser(std::string log_name, const std::string& only)
    : log_name_(std::move(log_name)), named_(!only.empty()), matcher_(std::make_unique<Matcher>()) {
  for (const Format& format : log_formats()) {
    if (named_ && format.name != only) continue;
    readers_.push_back(format.own_reader != nullptr ? format.own_reader(format)
                                                    : make_reader<FormatReader>(format));
    for (const Rule& rule : format.rules) {
      rules_.push_back({.reader = readers_.back().get(),
                        .rule = &rule,
                        .pattern = LinePattern(rule.pattern),
                        .also = {rule.also.begin(), rule.also.end()}});
      if (matcher_->set.Add(rules_.back().pattern.expression(), nullptr) < 0) {
        throw std::logic_error("a format has the unusable pattern " + rule.pattern);
      }
    }
  }
  if (!matcher_->set.Compile()) throw std::logic_error("the formats' patterns are too large");
}

FormatRecogniser::~FormatRecogniser() = default;

void FormatRecogniser::read(const Line& line) {
  if (rules_.empty() ||
      !matcher_->set.Match({line.lowered.begin(), line.lowered.size()}, &matches_))
    return;
  std::ranges::sort(matches_);
  const FormatReader* taker = nullptr;
  for (const int index : matches_) {
    CompiledRule& rule = rules_[index];
    if (rule.reader != taker && apply(rule, line)) taker = rule.reader;
  }
}

bool FormatRecogniser::apply(CompiledRule& rule, const Line& line) {
  FormatReader& reader = *rule.reader;
  if (!reader.error.empty() || (rule.rule->role == Role::kHeader && !reader.in_header()))
    return false;
  try {
    captures_.clear();
    if (!rule.pattern.read(line, captures_)) return false;
    for (LinePattern& pattern : rule.also) pattern.read(line, captures_);
    reader.read(*rule.rule, captures_, line);
  } catch (const InputError& error) {
    // A header's pattern also fits other programs' lines, and gives no result.
    if (rule.rule->role == Role::kHeader) return false;
    reader.evidence = std::max(reader.evidence, rule.rule->evidence);
    reader.error = fmt::format("{}:{}: {}", log_name_, line.number, error.what());
  }
  return true;
}

FormatReader* FormatRecogniser::likeliest(bool has_patterns) const {
  FormatReader* best = std::ranges::max_element(readers_, {}, [](const auto& each) {
                         return each->evidence;
                       })->get();
  if (best->evidence < (has_patterns ? Evidence::kCommonLines : Evidence::kHint)) return nullptr;
  const FormatReader* replaced = nullptr;
  for (const auto& other : readers_) {
    if (other->format.replaces != best->format.name || other->evidence <= Evidence::kHint) continue;
    replaced = std::exchange(best, other.get());
  }
  for (const auto& other : readers_) {
    if (other.get() == best || other.get() == replaced || other->first_line == 0) continue;
    // One job may print two formats at once, but not one whole run after another.
    const bool apart = other->last_line < best->first_line || other->first_line > best->last_line;
    const bool another_run =
        other->evidence == Evidence::kScriptLines && !has_patterns &&
        (best->evidence == other->evidence || (apart && other->why_incomplete().empty()));
    if (other->evidence == Evidence::kOwnLines || another_run) {
      throw InputError("{}: line {} is in the {} format and line {} in {}; choose with --format",
                       log_name_, best->last_line, best->format.name, other->last_line,
                       other->format.name);
    }
  }
  return best;
}

FormatReader* FormatRecogniser::choose(bool has_patterns) const {
  if (readers_.empty()) return nullptr;
  FormatReader* reader = named_ ? readers_.front().get() : likeliest(has_patterns);
  if (reader == nullptr) return nullptr;
  if (!reader->error.empty()) throw InputError("{}", reader->error);
  if (const int64_t line = reader->runs.second_run();
      line > 0 && reader->why_incomplete().empty()) {
    throw InputError("{}:{}: a second run starts here; import each run's log by itself", log_name_,
                     line);
  }
  return reader;
}

}  // namespace trainbench::logs
