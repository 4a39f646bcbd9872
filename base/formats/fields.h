// The open name-to-value maps that a record is made of.
#pragma once

#include <concepts>
#include <cstdint>
#include <initializer_list>
#include <optional>
#include <string>
#include <string_view>
#include <utility>
#include <variant>
#include <vector>

namespace trainbench {

// A flag, a number or a text.
class Scalar {
 public:
  using Value = std::variant<std::string, bool, int64_t, double>;

  Scalar() = default;
  Scalar(bool flag) : value_(flag) {}
  Scalar(std::integral auto integer) : value_(static_cast<int64_t>(integer)) {}
  Scalar(double real) : value_(real) {}
  Scalar(std::string text) : value_(std::move(text)) {}
  Scalar(std::string_view text) : value_(std::string(text)) {}
  Scalar(const char* text) : value_(std::string(text)) {}

  [[nodiscard]] const Value& value() const { return value_; }
  [[nodiscard]] std::string text() const;
  // One spelling for values that mean the same: "GPU" and "gpu", "4" and 4.0, "True" and true.
  [[nodiscard]] std::string canonical() const;
  // A number in quotes counts.
  [[nodiscard]] std::optional<double> number() const;

  bool operator==(const Scalar&) const = default;

 private:
  Value value_;
};

// Keeps its names in the order they were first set. Lookups are linear: these maps are small.
template <typename T>
class NamedValues {
 public:
  using Entry = std::pair<std::string, T>;

  NamedValues() = default;
  NamedValues(std::initializer_list<Entry> entries) : entries_(entries) {}

  T& operator[](std::string_view name) {
    for (Entry& entry : entries_) {
      if (entry.first == name) return entry.second;
    }
    return entries_.emplace_back(name, T{}).second;
  }
  [[nodiscard]] const T* find(std::string_view name) const {
    for (const Entry& entry : entries_) {
      if (entry.first == name) return &entry.second;
    }
    return nullptr;
  }
  [[nodiscard]] bool contains(std::string_view name) const { return find(name) != nullptr; }
  void erase(std::string_view name) {
    std::erase_if(entries_, [&](const Entry& entry) { return entry.first == name; });
  }
  // Takes every entry of `other`, replacing those of the same name.
  void update(const NamedValues& other) {
    for (const auto& [name, value] : other) (*this)[name] = value;
  }
  void reserve(size_t count) { entries_.reserve(count); }

  [[nodiscard]] auto begin() const { return entries_.begin(); }
  [[nodiscard]] auto end() const { return entries_.end(); }
  [[nodiscard]] size_t size() const { return entries_.size(); }
  [[nodiscard]] bool empty() const { return entries_.empty(); }

  bool operator==(const NamedValues&) const = default;

 private:
  std::vector<Entry> entries_;
};

using Fields = NamedValues<Scalar>;
using Metrics = NamedValues<double>;

// The field as text; empty if it is absent.
std::string text_of(const Fields& fields, std::string_view name);

}  // namespace trainbench
