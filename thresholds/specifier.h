// PEP 440 specifiers, with the containment of Python's `packaging` when pre-releases are allowed.
#pragma once

#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "base/text/version.h"

namespace trainbench {

class Specifier {
 public:
  static constexpr size_t kMaxLength = 256;

  // Clauses joined by commas, or "*". Throws InputError.
  explicit Specifier(std::string_view text);

  // A text that is not a version, the empty one included, is only in "*" and a matching "===".
  [[nodiscard]] bool contains(std::string_view version) const;
  // The same for a text that is parsed already.
  [[nodiscard]] bool contains(std::string_view text, const std::optional<Version>& version) const;

  [[nodiscard]] const std::string& text() const { return text_; }
  // The versions that the clauses name: containment changes only around these.
  [[nodiscard]] std::vector<Version> landmarks() const;

 private:
  struct Clause {
    std::string operation;
    std::string operand;
    std::optional<Version> version;  // Absent only after "===".
    bool prefix = false;             // The operand ends in ".*".
  };

  static Clause parse_clause(const std::string& text);
  static bool holds(const Clause& clause, const Version& bound, const Version& version);

  std::string text_;
  std::vector<Clause> clauses_;
};

}  // namespace trainbench
