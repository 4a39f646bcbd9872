#include "base/formats/fields.h"

#include <fmt/core.h>

#include "base/text/text.h"

namespace trainbench {

std::string Scalar::text() const {
  if (const auto* text = std::get_if<std::string>(&value_)) return *text;
  return std::visit([](const auto& value) { return fmt::format("{}", value); }, value_);
}

std::string Scalar::canonical() const { return lower(trim(text())); }

std::optional<double> Scalar::number() const {
  if (const auto* real = std::get_if<double>(&value_)) return *real;
  if (const auto* integer = std::get_if<int64_t>(&value_)) return static_cast<double>(*integer);
  if (const auto* text = std::get_if<std::string>(&value_)) return parse_real(*text);
  return std::nullopt;
}

std::string text_of(const Fields& fields, std::string_view name) {
  const Scalar* value = fields.find(name);
  return value != nullptr ? value->text() : std::string();
}

}  // namespace trainbench
