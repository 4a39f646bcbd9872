// Tuned choices as text, for other ranks and for later runs.
#pragma once

#include <filesystem>

#include "harness/tuning/tuner.h"

namespace trainbench {

// `key` states all that the choices depend on.
std::string to_text(const TunedChoices& choices, const std::string& key);
// Throws InputError if the text is damaged or was made for another key.
TunedChoices parse_choices(const std::string& name, const std::string& text,
                           const std::string& key);

// The file for `key` in `folder`, else in TRAINBENCH_TUNING_CACHE, else in the user's cache.
// Empty if that is "off".
std::filesystem::path tuning_cache_path(std::string folder, const std::string& key);

}  // namespace trainbench
