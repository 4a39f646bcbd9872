// What a container image's name says about the build inside it, and what the host says of itself.
#pragma once

#include <filesystem>
#include <string>
#include <string_view>

#include "base/formats/fields.h"

namespace trainbench {

// The `build` fields of "[host[:port]/]path[:tag][@sha256:...]": `image`, and those of `digest`,
// `framework`, `version`, `processor`, `cuda` and `python` that the name states.
// Throws InputError if it is not an image reference.
Fields parse_image_reference(std::string_view reference);

// In lower case, without SageMaker's "ml." prefix.
std::string normal_instance_type(std::string_view name);

// The EC2 instance type that the firmware reports, or empty.
std::string instance_type_from_dmi(const std::filesystem::path& dmi = "/sys/class/dmi/id");

}  // namespace trainbench
