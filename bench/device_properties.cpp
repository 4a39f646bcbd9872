// Prints the first GPU's properties as cuDNN serialises them, for building its plans elsewhere.
#include <cstdio>
#include <exception>

#include "kernels/cuda/cudnn/descriptor.h"

int main() {
#if CUDNN_VERSION >= 90800
  try {
    const std::vector<char> json =
        trainbench::cuda::Descriptor(CUDNN_BACKEND_DEVICEPROP_DESCRIPTOR)
            .set(CUDNN_ATTR_DEVICEPROP_DEVICE_ID, CUDNN_TYPE_INT32, 0)
            .finalize()
            .get<char>(CUDNN_ATTR_DEVICEPROP_JSON_REPRESENTATION, CUDNN_TYPE_CHAR, 1 << 16);
    std::printf("%.*s\n", static_cast<int>(json.size()), json.data());
    return 0;
  } catch (const std::exception& error) {
    std::fprintf(stderr, "device_properties: %s\n", error.what());
  }
#else
  std::fputs("device_properties: needs cuDNN 9.8 or newer\n", stderr);
#endif
  return 3;
}
