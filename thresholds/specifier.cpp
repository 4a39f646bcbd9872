#include "thresholds/specifier.h"

#include <algorithm>

#include "base/error.h"
#include "base/text/text.h"

namespace trainbench {
namespace {

bool starts_with_release(const Version& version, const Version& prefix, size_t length) {
  for (size_t i = 0; i < length; ++i) {
    if (version.release_at(i) != prefix.release[i]) return false;
  }
  return version.epoch == prefix.epoch;
}

// "<2.0" leaves out 2.0's own pre-releases, of which 2.0.dev0 is the first.
bool is_before(const Version& version, Version bound) {
  if (!bound.is_prerelease()) bound.dev = Numeral();
  return version < bound;
}

// ">2.0" leaves out 2.0's own post-releases.
bool is_after(const Version& version, const Version& bound) {
  Version base = version;
  base.post.reset();
  base.dev.reset();
  return version > bound && !(version.post && base == bound);
}

}  // namespace

Specifier::Specifier(std::string_view text) : text_(trim(text)) {
  if (text_.size() > kMaxLength) {
    throw InputError("a specifier is longer than the limit of {} characters", kMaxLength);
  }
  if (text_ == "*") return;
  for (const std::string& clause : split(text_, ',')) {
    if (!clause.empty()) clauses_.push_back(parse_clause(clause));
  }
  if (clauses_.empty()) throw InputError("a specifier is empty; write \"*\" for any version");
}

Specifier::Clause Specifier::parse_clause(const std::string& text) {
  Clause clause;
  for (const char* operation : {"===", "==", "!=", "~=", "<=", ">=", "<", ">"}) {
    if (clause.operation.empty() && text.starts_with(operation)) clause.operation = operation;
  }
  const auto refuse = [&](std::string_view cause) {
    return InputError("{} is not a version specifier: {}", quote(text), cause);
  };
  if (clause.operation.empty()) throw refuse("it must start with ==, !=, ~=, <, <=, > or >=");
  clause.operand = lower(trim(text.substr(clause.operation.size())));
  if (clause.operand.empty() ||
      clause.operand.find_first_of(" \t\r\n\f\v;)") != std::string::npos) {
    throw refuse("one version must follow the operator, and commas join clauses");
  }
  if (clause.operation == "===") {
    clause.version = Version::parse(clause.operand);
    return clause;
  }
  clause.prefix = clause.operand.ends_with(".*");
  const auto version =
      Version::parse(clause.operand.substr(0, clause.operand.size() - (clause.prefix ? 2 : 0)));
  if (!version) throw refuse(quote(clause.operand) + " is not a PEP 440 version");
  const bool equality = clause.operation == "==" || clause.operation == "!=";
  if (!equality && (clause.prefix || !version->local.empty())) {
    throw refuse("only == and != take .* or a +local part");
  }
  if (clause.prefix && (version->is_prerelease() || version->post || !version->local.empty())) {
    throw refuse(".* may only follow release numbers");
  }
  if (clause.operation == "~=" && version->release.size() < 2) {
    throw refuse("~= needs at least two release numbers");
  }
  clause.version = version;
  return clause;
}

bool Specifier::holds(const Clause& clause, const Version& bound, const Version& version) {
  const Version subject = bound.local.empty() ? version.without_local() : version;
  const std::string& operation = clause.operation;
  if (operation == "<") return is_before(subject, bound);
  if (operation == ">") return is_after(subject, bound);
  if (operation == "<=") return subject <= bound;
  if (operation == ">=") return subject >= bound;
  if (operation == "~=") {
    return subject >= bound && starts_with_release(subject, bound, bound.release.size() - 1);
  }
  const bool equal =
      clause.prefix ? starts_with_release(subject, bound, bound.release.size()) : subject == bound;
  return equal == (operation == "==");
}

bool Specifier::contains(std::string_view version) const {
  return contains(version, Version::parse(version));
}

bool Specifier::contains(std::string_view text, const std::optional<Version>& version) const {
  return std::ranges::all_of(clauses_, [&](const Clause& clause) {
    if (clause.operation == "===") return lower(text) == clause.operand;
    return version && clause.version && holds(clause, *clause.version, *version);
  });
}

std::vector<Version> Specifier::landmarks() const {
  std::vector<Version> versions;
  for (const Clause& clause : clauses_) {
    if (clause.version) versions.push_back(*clause.version);
  }
  return versions;
}

}  // namespace trainbench
