// Cuts a JSON value of any size into the items of its list of events, as its text arrives.
// It follows only quotes and brackets; JsonFile parses the pieces.
#pragma once

#include <cstdint>
#include <string>
#include <string_view>

namespace trainbench {

class JsonScanner {
 public:
  enum class Found : uint8_t {
    kNothing,  // The text has run out.
    kItem,     // See item().
    kEnd,      // See envelope().
    kFault,    // It is not JSON, or a piece is too large.
  };

  // Consumes `text` up to the next thing found. The value must start with a bracket.
  Found scan(std::string_view& text);

  [[nodiscard]] const std::string& item() const { return item_; }
  // The value so far, without its items.
  [[nodiscard]] const std::string& envelope() const { return envelope_; }
  // The list of events is the value itself, or a member with a name that CloudWatch uses.
  [[nodiscard]] bool has_list() const { return list_depth_ > 0; }

 private:
  std::string& piece() { return in_list_ ? item_ : envelope_; }
  Found scan_string(std::string_view& text);
  Found scan_mark(char mark);
  Found open(char bracket);

  std::string envelope_;
  std::string item_;
  int depth_ = 0;
  int list_depth_ = 0;
  int values_ = 0;   // In this piece.
  char last_ = ':';  // Outside strings, and no space.
  bool in_list_ = false;
  bool in_string_ = false;
  bool escaped_ = false;
  bool gave_item_ = false;
};

}  // namespace trainbench
