#include "base/text/specifier.h"

#include <algorithm>

#include "base/error.h"
#include "base/text/text.h"

namespace trainbench {
namespace {

struct Clause {
  std::string operation;
  std::string operand;
  Version version;      // Unset after "===".
  bool prefix = false;  // The operand ends in ".*".
};

Clause parse_clause(const std::string& text) {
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
  if (clause.operation == "===") return clause;
  clause.prefix = clause.operand.ends_with(".*");
  auto version =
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
  clause.version = std::move(*version);
  return clause;
}

Boundary at(const Version& version) { return {version.sort_key(), version.text()}; }

// "<2.0" leaves out 2.0's own pre-releases, of which 2.0.dev0 is the first.
Boundary before_prereleases(Version version) {
  if (!version.is_prerelease()) version.dev = Numeral();
  return at(version);
}

Boundary just_after(const Version& version) {
  return {version.sort_key() + Version::kEndOfRelease,
          version.text() + (version.local.empty() ? "+0" : ".0")};
}

// A clause without a +local part ignores the version's.
Boundary after_builds(Version version) {
  if (!version.local.empty()) return just_after(version);
  if (version.dev) {
    version.dev = version.dev->next();
  } else {
    version.post = version.post ? version.post->next() : Numeral();
    version.dev = Numeral();
  }
  return at(version);
}

// ">2.0" leaves out 2.0's own post-releases.
Boundary after_postreleases(Version version) {
  if (version.post || version.dev) return after_builds(version);
  if (version.pre_kind.empty()) {
    const std::string key = version.sort_key();
    return {key.substr(0, key.find(Version::kEndOfRelease) + 1) + "~", version.text()};
  }
  version.pre = version.pre.next();
  version.dev = Numeral();
  return at(version);
}

// Past every version that starts with the first `length` numbers of this one.
Boundary after_prefix(const Version& version, size_t length) {
  Version next{.epoch = version.epoch, .release = version.release};
  next.release.resize(length);
  next.release.back() = next.release.back().next();
  return before_prereleases(next);
}

// For "!=", the range that it leaves out.
VersionRange range_of(const Clause& clause) {
  const auto& [operation, operand, version, prefix] = clause;
  if (operation == "<") return {Boundary::first(), before_prereleases(version)};
  if (operation == "<=") return {Boundary::first(), after_builds(version)};
  if (operation == ">") return {after_postreleases(version), Boundary::end()};
  if (operation == ">=") return {at(version), Boundary::end()};
  if (operation == "~=") return {at(version), after_prefix(version, version.release.size() - 1)};
  if (prefix) return {before_prereleases(version), after_prefix(version, version.release.size())};
  return {at(version), after_builds(version)};
}

void exclude_all_but(VersionRange range, std::vector<VersionRange>& excluded) {
  excluded.push_back({Boundary::first(), std::move(range.from)});
  excluded.push_back({std::move(range.to), Boundary::end()});
}

std::vector<VersionRange> complement_of(std::vector<VersionRange> excluded) {
  std::erase_if(excluded, [](const VersionRange& range) { return range.from.key >= range.to.key; });
  excluded.push_back({Boundary::end(), Boundary::end()});
  std::ranges::sort(excluded, [](const VersionRange& one, const VersionRange& other) {
    return one.from.key < other.from.key;
  });
  std::vector<VersionRange> rest;
  const Boundary* reached = &Boundary::first();
  for (const auto& [from, to] : excluded) {
    if (reached->key < from.key) rest.push_back({*reached, from});
    if (reached->key < to.key) reached = &to;
  }
  return rest;
}

}  // namespace

VersionText::VersionText(std::string_view spelled) : text(lower(spelled)) {
  if (const auto version = Version::parse(text)) key = version->sort_key();
}

const Boundary& Boundary::first() {
  static const Boundary boundary = before_prereleases({.release = {Numeral()}});
  return boundary;
}

const Boundary& Boundary::end() {
  static const Boundary boundary{.key = "\xff"};
  return boundary;
}

Specifier::Specifier(std::string_view text) : text_(trim(text)) {
  if (text_.size() > kMaxLength) {
    throw InputError("a specifier is longer than the limit of {} characters", kMaxLength);
  }
  std::vector<VersionRange> excluded;
  for (const std::string& part : split(text_ == "*" ? "" : text_, ',')) {
    if (part.empty()) continue;
    const Clause clause = parse_clause(part);
    if (clause.operation == "===") {
      require_spelling(clause.operand, excluded);
      continue;
    }
    needs_version_ = true;
    if (clause.operation == "!=") {
      excluded.push_back(range_of(clause));
    } else {
      exclude_all_but(range_of(clause), excluded);
    }
  }
  if (excluded.empty() && text_ != "*")
    throw InputError("a specifier is empty; write \"*\" for any version");
  ranges_ = complement_of(std::move(excluded));
}

void Specifier::require_spelling(const std::string& spelling, std::vector<VersionRange>& excluded) {
  const bool conflicts = !spelling_.empty() && spelling_ != spelling;
  spelling_ = spelling;
  needs_version_ = needs_version_ || conflicts;
  if (const auto version = Version::parse(spelling); version && !conflicts) {
    exclude_all_but({at(*version), just_after(*version)}, excluded);
  } else {
    excluded.push_back({Boundary::first(), Boundary::end()});
  }
}

bool Specifier::contains(const VersionText& version) const {
  if (!spelling_.empty() && version.text != spelling_) return false;
  if (version.key.empty()) return !needs_version_;
  return std::ranges::any_of(ranges_, [&](const VersionRange& range) {
    return range.from.key <= version.key && version.key < range.to.key;
  });
}

}  // namespace trainbench
