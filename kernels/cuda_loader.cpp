// Finds and loads the CUDA module.
#include <dlfcn.h>

#include "base/error.h"
#include "base/system/files.h"
#include "base/system/host.h"
#include "kernels/cuda/module.h"

namespace trainbench {
namespace {

namespace fs = std::filesystem;

void* load_module() {
  std::vector<fs::path> candidates = {environment("TRAINBENCH_CUDA_MODULE")};
  if (candidates.front().empty()) {
    if (!has_nvidia_driver()) throw RunError("no_driver", "{}", kNoDriver);
    // Each needs its own major version of the runtime, so the image decides which one loads.
    const fs::path folder = install_prefix() / "lib/trainbench";
    candidates = {folder / "libtrainbench_cuda13.so", folder / "libtrainbench_cuda12.so"};
    std::erase_if(candidates, [](const fs::path& path) { return !fs::exists(path); });
  }
  if (candidates.empty()) {
    throw RunError("no_cuda_module",
                   "this build has no CUDA module; build it again with the CUDA toolkit, cuDNN 9 "
                   "and NCCL installed, or pass --device cpu");
  }
  std::string causes;
  for (const fs::path& path : candidates) {
    if (void* module = ::dlopen(path.c_str(), RTLD_NOW | RTLD_LOCAL)) return module;
    causes += fmt::format("{}; ", ::dlerror());
  }
  throw RunError("no_cuda_module",
                 "the CUDA module did not load: {}put the CUDA runtime, cuDNN 9 and NCCL on "
                 "LD_LIBRARY_PATH, or pass --device cpu",
                 causes);
}

}  // namespace

bool has_nvidia_driver() {
  std::error_code ignored;
  // The last is how Windows shows its driver to Linux.
  return fs::exists("/proc/driver/nvidia/version", ignored) ||
         fs::exists("/dev/nvidiactl", ignored) ||
         fs::exists("/usr/lib/wsl/lib/libcuda.so.1", ignored);
}

void* cuda_module_symbol(const char* name) {
  static void* const module = load_module();
  void* symbol = ::dlsym(module, name);
  if (symbol == nullptr) throw RunError("no_cuda_module", "the CUDA module lacks {}", name);
  return symbol;
}

std::unique_ptr<Backend> make_cuda_backend(const CudaOptions& options) {
  void* make = cuda_module_symbol("trainbench_make_cuda_backend");
  return std::unique_ptr<Backend>(
      reinterpret_cast<Backend* (*)(const CudaOptions&)>(make)(options));
}

}  // namespace trainbench
