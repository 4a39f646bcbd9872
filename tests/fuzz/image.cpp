// Fuzzes image references: a version read from one must be a version.
#include "results/record/container_image.h"

#include "base/text/version.h"
#include "tests/fuzz/target.h"

void trainbench::fuzz(std::string_view input) {
  const Fields build = parse_image_reference(input);
  require(!build.contains("version") || Version::parse(text_of(build, "version")).has_value());
}
