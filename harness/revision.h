// Keeps figures from before and after a change in trainbench's own speed apart.
#pragma once

namespace trainbench {

constexpr int kRevision = 2;

}  // namespace trainbench
