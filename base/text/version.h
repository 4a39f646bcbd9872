// PEP 440 versions: their spellings and their order.
#pragma once

#include <compare>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

namespace trainbench {

// A whole number of any length: nightly builds put timestamps in versions.
class Numeral {
 public:
  Numeral() = default;
  explicit Numeral(std::string_view digits);
  [[nodiscard]] const std::string& digits() const { return digits_; }
  [[nodiscard]] Numeral next() const;

  bool operator==(const Numeral&) const = default;

 private:
  std::string digits_ = "0";  // No leading zeros.
};

struct Version {
  static constexpr size_t kMaxLength = 256;
  static constexpr char kEndOfRelease = 1;

  Numeral epoch;
  std::vector<Numeral> release;
  std::string pre_kind;  // "a", "b", "rc", or empty.
  Numeral pre;
  std::optional<Numeral> post;
  std::optional<Numeral> dev;
  std::vector<std::string> local;

  // Empty if the text is not a version.
  static std::optional<Version> parse(std::string_view text);

  // The normal form: "2.4.0rc1+cu121".
  [[nodiscard]] std::string text() const;
  // Releases are padded with zeros.
  [[nodiscard]] Numeral release_at(size_t index) const;
  [[nodiscard]] bool is_prerelease() const { return !pre_kind.empty() || dev.has_value(); }
  // Bytes that sort as versions do, and are equal for equal ones. The first kEndOfRelease among
  // them ends the epoch and the release; no other byte is as low.
  [[nodiscard]] std::string sort_key() const;

  std::weak_ordering operator<=>(const Version& other) const;
  bool operator==(const Version& other) const { return std::is_eq(*this <=> other); }
};

}  // namespace trainbench
