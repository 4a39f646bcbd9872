// A fixture for tests that run on whichever CUDA module loads: the real one, or the emulated one.
#pragma once

#include <gtest/gtest.h>

#include <cstdlib>

#include "base/error.h"
#include "base/system/host.h"
#include "kernels/cuda/module.h"

namespace trainbench {

class GpuTest : public testing::Test {
 protected:
  static bool is_emulated() { return !environment("TRAINBENCH_CUDA_MODULE").empty(); }

  void SetUp() override {
    if (!is_emulated() && !has_nvidia_driver()) GTEST_SKIP() << "there is no GPU";
  }

  // Null if this GPU lacks the precision. `emulation` is for tests/emulator/settings.h.
  static std::unique_ptr<Backend> open(Precision precision, const std::string& emulation = "") {
    ::setenv("TRAINBENCH_EMULATE", emulation.c_str(), 1);
    try {
      return make_cuda_backend({precision});
    } catch (const InputError&) {
      return nullptr;
    }
  }
};

// NOLINTNEXTLINE(misc-multiple-inheritance): GoogleTest's own pattern.
class GpuPrecisionTest : public GpuTest, public testing::WithParamInterface<Precision> {};

inline auto every_precision() {
  return testing::Values(Precision::kFp32, Precision::kTf32, Precision::kFp16, Precision::kBf16);
}
inline std::string precision_name(const testing::TestParamInfo<Precision>& info) {
  return name(info.param);
}

}  // namespace trainbench
