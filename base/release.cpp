#include "base/release.h"

namespace trainbench {

std::string_view release() { return TRAINBENCH_RELEASE; }

}  // namespace trainbench
