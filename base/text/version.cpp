#include "base/text/version.h"

#include <re2/re2.h>

#include <algorithm>
#include <array>

#include "base/text/text.h"

namespace trainbench {
namespace {

std::string normal_pre_kind(const std::string& kind) {
  if (kind.empty()) return kind;
  return kind[0] == 'a' || kind[0] == 'b' ? kind.substr(0, 1) : "rc";
}

bool is_numeral(const std::string& segment) {
  return segment.find_first_not_of("0123456789") == std::string::npos;
}

// The length comes first, so that 10 sorts after 9.
void append_number(const std::string& digits, std::string& key) {
  constexpr size_t kLongest = 100;
  key.append(digits.size() / kLongest, static_cast<char>(kLongest + 2));
  key += static_cast<char>(digits.size() % kLongest + 2);
  key += digits;
}

}  // namespace

Numeral::Numeral(std::string_view digits) {
  const size_t first = digits.find_first_not_of('0');
  digits_ = first == std::string_view::npos ? "0" : digits.substr(first);
}

Numeral Numeral::next() const {
  std::string digits = "0" + digits_;
  size_t at = digits.size() - 1;
  while (digits[at] == '9') digits[at--] = '0';
  ++digits[at];
  return Numeral(digits);
}

std::optional<Version> Version::parse(std::string_view text) {
  static const RE2 pattern(R"(v?(?:(\d+)!)?(\d+(?:\.\d+)*))"
                           R"((?:[-_.]?(alpha|a|beta|b|preview|pre|c|rc)[-_.]?(\d*))?)"
                           R"((-\d+|[-_.]?(?:post|rev|r)[-_.]?\d*)?)"
                           R"(([-_.]?dev[-_.]?\d*)?)"
                           R"((?:\+([a-z0-9]+(?:[-_.][a-z0-9]+)*))?)");
  std::array<std::string, 7> parts;
  auto& [epoch, release, pre_kind, pre, post, dev, local] = parts;
  if (text.size() > kMaxLength || !RE2::FullMatch(lower(trim(text)), pattern, &epoch, &release,
                                                  &pre_kind, &pre, &post, &dev, &local)) {
    return std::nullopt;
  }
  const auto final_number = [](const std::string& suffix) -> std::optional<Numeral> {
    if (suffix.empty()) return std::nullopt;
    return Numeral(suffix.substr(suffix.find_last_not_of("0123456789") + 1));
  };
  Version version{.epoch = Numeral(epoch),
                  .pre_kind = normal_pre_kind(pre_kind),
                  .pre = Numeral(pre),
                  .post = final_number(post),
                  .dev = final_number(dev)};
  for (const std::string& number : split(release, '.')) version.release.emplace_back(number);
  if (local.empty()) return version;
  std::ranges::replace_if(local, [](char c) { return c == '-' || c == '_'; }, '.');
  for (const std::string& segment : split(local, '.')) {
    version.local.push_back(is_numeral(segment) ? Numeral(segment).digits() : segment);
  }
  return version;
}

std::string Version::text() const {
  Strings numbers;
  for (const Numeral& number : release) numbers.push_back(number.digits());
  std::string result = epoch == Numeral() ? "" : epoch.digits() + "!";
  result += join(numbers, ".");
  if (!pre_kind.empty()) result += pre_kind + pre.digits();
  if (post) result += ".post" + post->digits();
  if (dev) result += ".dev" + dev->digits();
  if (!local.empty()) result += "+" + join(local, ".");
  return result;
}

Numeral Version::release_at(size_t index) const {
  return index < release.size() ? release[index] : Numeral();
}

std::string Version::sort_key() const {
  constexpr char kEarlier = 2;
  constexpr char kLater = 3;
  std::string key;
  append_number(epoch.digits(), key);
  size_t length = release.size();
  while (length > 0 && release[length - 1] == Numeral()) --length;
  for (size_t i = 0; i < length; ++i) append_number(release[i].digits(), key);
  key += kEndOfRelease;
  // A bare dev release sorts before any pre-release, and a final release after them all.
  if (pre_kind.empty()) {
    key += dev && !post ? '0' : 'z';
  } else {
    append_number(pre.digits(), key += pre_kind[0]);
  }
  key += post ? kLater : kEarlier;
  if (post) append_number(post->digits(), key);
  key += dev ? kEarlier : kLater;
  if (dev) append_number(dev->digits(), key);
  for (const std::string& segment : local) {
    if (is_numeral(segment)) {
      append_number(segment, key += kLater);
    } else {
      (key += kEarlier) += segment;
    }
  }
  return key;
}

std::weak_ordering Version::operator<=>(const Version& other) const {
  return sort_key() <=> other.sort_key();
}

}  // namespace trainbench
