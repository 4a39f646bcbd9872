// Apart from selection.cpp, because the emulated module has no such needs.
#include <cuda_runtime_api.h>
#include <dlfcn.h>

#include "base/error.h"
#include "kernels/cuda/selection.h"

namespace trainbench::cuda {

void require_cudnn_dependencies() {
  const std::string library = fmt::format("libcublasLt.so.{}", CUDART_VERSION / 1000);
  if (::dlopen(library.c_str(), RTLD_LAZY) != nullptr) return;
  throw RunError("library_missing",
                 "cuDNN needs cuBLAS, but {}; install it, or add its folder to LD_LIBRARY_PATH",
                 ::dlerror());
}

}  // namespace trainbench::cuda
