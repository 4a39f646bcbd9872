// Tells a wrapper's JSON from JSON that the job printed, and reads its entries.
#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>

#include "results/logs/unwrap/entries.h"

namespace trainbench {

// The entry in an object, or in a row of Logs Insights' results. Throws InputError if the text
// names a message but is not JSON.
std::optional<LogEntry> json_entry(const std::string& text);

// The entry in a JSON string, from a list of bare messages. Throws InputError.
LogEntry json_message(const std::string& text);

// What the rest of a page says is missing from the `events` that have been read; empty if nothing.
std::string why_page_is_partial(const std::string& envelope, int64_t events);

}  // namespace trainbench
