// PEP 440 specifiers, with the containment of Python's `packaging` when pre-releases are allowed.
#pragma once

#include <string>
#include <string_view>
#include <vector>

#include "base/text/version.h"

namespace trainbench {

// A text that may be a version, parsed once for any number of specifiers.
struct VersionText {
  explicit VersionText(std::string_view spelled);

  std::string text;  // In lower case.
  std::string key;   // Version::sort_key(); empty if the text is not a version.
};

// A place in the order of versions.
struct Boundary {
  std::string key;      // Sorts among Version::sort_key()s.
  std::string version;  // The first version from here on or, where none is first, one beside it.

  static const Boundary& first();
  static const Boundary& end();
};

// From a boundary up to another, which is left out. It always holds a version.
struct VersionRange {
  Boundary from;
  Boundary to;
};

class Specifier {
 public:
  static constexpr size_t kMaxLength = 256;

  // Clauses joined by commas, or "*". Throws InputError.
  explicit Specifier(std::string_view text);

  // A text that is not a version, the empty one included, is only in "*" and a matching "===".
  [[nodiscard]] bool contains(const VersionText& version) const;
  [[nodiscard]] bool contains(std::string_view text) const { return contains(VersionText(text)); }

  [[nodiscard]] const std::string& text() const { return text_; }
  // The versions that it contains, in order.
  [[nodiscard]] const std::vector<VersionRange>& ranges() const { return ranges_; }
  // After "===", the only text that it can contain; otherwise empty.
  [[nodiscard]] const std::string& spelling() const { return spelling_; }

 private:
  void require_spelling(const std::string& spelling, std::vector<VersionRange>& excluded);

  std::string text_;
  std::string spelling_;
  std::vector<VersionRange> ranges_;
  bool needs_version_ = false;
};

}  // namespace trainbench
