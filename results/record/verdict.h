// What a judgement concludes, and the exit status that says so.
#pragma once

#include <algorithm>
#include <cstdint>
#include <string_view>

namespace trainbench {

// In rising order of precedence. kTimeout is `invalid` with an exit status of its own.
enum class Verdict : uint8_t { kPass, kInconclusive, kTimeout, kInvalid, kError, kFail };

constexpr Verdict worst(Verdict one, Verdict other) { return std::max(one, other); }

constexpr int exit_status(Verdict verdict) {
  switch (verdict) {
    case Verdict::kPass:
      return 0;
    case Verdict::kFail:
      return 1;
    case Verdict::kError:
      return 2;
    case Verdict::kInconclusive:
      return 4;
    case Verdict::kTimeout:
      return 124;
    case Verdict::kInvalid:
      break;
  }
  return 3;
}

constexpr std::string_view name_of(Verdict verdict) {
  switch (verdict) {
    case Verdict::kPass:
      return "pass";
    case Verdict::kFail:
      return "fail";
    case Verdict::kError:
      return "error";
    case Verdict::kInconclusive:
      return "inconclusive";
    case Verdict::kTimeout:
    case Verdict::kInvalid:
      break;
  }
  return "invalid";
}

}  // namespace trainbench
