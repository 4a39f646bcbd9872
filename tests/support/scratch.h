// A temporary folder for one test, and a matcher for input errors.
#pragma once

#include <gmock/gmock.h>

#include <string>

#include "base/error.h"
#include "base/system/scratch_folder.h"

namespace trainbench {

// Matches a callable that throws InputError with `text` in its message.
inline auto refuses(const std::string& text) {
  return testing::ThrowsMessage<InputError>(testing::HasSubstr(text));
}

}  // namespace trainbench
