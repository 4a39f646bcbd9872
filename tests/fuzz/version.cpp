// Fuzzes a specifier and two versions, one a line, for the laws of their order.
#include "base/text/specifier.h"
#include "base/text/text.h"
#include "tests/fuzz/target.h"

void trainbench::fuzz(std::string_view input) {
  Strings lines = split(input, '\n');
  lines.resize(3);
  const auto one = Version::parse(lines[1]);
  const auto other = Version::parse(lines[2]);
  if (one && one->text().size() + 2 <= Specifier::kMaxLength) {
    require(Version::parse(one->text()) == one);
    require(Specifier("==" + one->text()).contains(lines[1]));
  }
  if (one && other) require((*one < *other) == (*other > *one));
  const Specifier specifier(lines[0]);
  require(!specifier.contains("") || specifier.text() == "*");
  static_cast<void>(specifier.contains(lines[1]));
}
