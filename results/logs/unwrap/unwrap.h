// Takes a log out of what CloudWatch, Docker or a container runtime stored it in.
#pragma once

#include <functional>
#include <optional>
#include <string>
#include <string_view>

#include "base/text/text_stream.h"

namespace trainbench {

using TextSink = std::function<void(std::string_view)>;

// What the wrappers say of their log.
struct Wrapping {
  std::optional<double> started_at;
  std::string why_incomplete;  // Empty unless a part of the log is known to be missing.
};

// Gives `sink` the text that the job printed, in pieces and in constant memory; a plain log passes
// unchanged. Throws InputError for a wrapper that is damaged or out of order. LineSplitter undoes
// the rest: escapes, prefixes and colours.
Wrapping unwrap_log(TextStream& stream, const TextSink& sink);

}  // namespace trainbench
