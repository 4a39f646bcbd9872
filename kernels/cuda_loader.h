// Finds and loads the CUDA module.
#pragma once

namespace trainbench {

bool has_nvidia_driver();

// A symbol of the module, which is loaded on first use and never unloaded. Throws RunError.
void* cuda_module_symbol(const char* name);

}  // namespace trainbench
