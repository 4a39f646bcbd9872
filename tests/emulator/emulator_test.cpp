// Plants the mistakes that the emulator exists to catch.
#include "tests/emulator/kernel.h"
// The line above must come first.
#include <gtest/gtest.h>

#include <array>

#include "kernels/cuda/device/device.cuh"
#include "kernels/cuda/runtime.h"

namespace trainbench::cuda {
namespace {

#ifdef __SANITIZE_ADDRESS__
constexpr bool kIsSanitized = true;
#else
constexpr bool kIsSanitized = false;
#endif

__global__ void mirror(float* out, bool waits) {
  shared_floats[threadIdx.x] = static_cast<float>(threadIdx.x);
  if (waits) __syncthreads();
  out[threadIdx.x] = shared_floats[kThreads - 1 - threadIdx.x];
}

__global__ void diverge(float* /*out*/) {
  if (threadIdx.x < 7) __syncthreads();
}

__global__ void fill(float* out, float value) { out[threadIdx.x] = value; }

__global__ void copy_group(float* from, float* to) { store<float>(load<float>(from, 0), to, 0); }

class Emulator : public testing::Test {
 protected:
  float* data() { return static_cast<float*>(memory_.get()); }
  std::array<float, kThreads> result() {
    std::array<float, kThreads> host{};
    cudaMemcpyAsync(host.data(), data(), sizeof(host), cudaMemcpyDeviceToHost, main_.get());
    cudaStreamSynchronize(main_.get());
    return host;
  }
  template <typename... Args>
  void run(Args... args) {
    launch(queue_, args...);
    result();
  }

  Stream main_ = make_stream(1);
  Stream side_ = make_stream(0);
  DeviceMemory memory_ = make_device_memory(kThreads * sizeof(float));
  Queue queue_{main_.get()};
  Queue side_queue_{side_.get()};
};
using EmulatorDeathTest = Emulator;

TEST_F(Emulator, AMissingBarrierGivesNan) {
  for (const char* order : {"threads=forward", "threads=reverse", "threads=shuffle"}) {
    ::setenv("TRAINBENCH_EMULATE", order, 1);
    launch(queue_, mirror, dim3(1), kThreads, data(), true);
    EXPECT_EQ(result()[5], kThreads - 6);
    launch(queue_, mirror, dim3(1), kThreads, data(), false);
    EXPECT_TRUE(std::ranges::any_of(result(), [](float value) { return std::isnan(value); }))
        << order;
  }
}

TEST_F(Emulator, AMissingEventGivesTheWrongResult) {
  ::setenv("TRAINBENCH_EMULATE", "streams=late", 1);
  launch(queue_, fill, dim3(1), 0, data(), 1);
  launch(side_queue_, fill, dim3(1), 0, data(), 2);
  EXPECT_EQ(result()[0], 1);
  order_after(main_.get(), side_.get(), make_event());
  EXPECT_EQ(result()[0], 2);

  ::setenv("TRAINBENCH_EMULATE", "streams=early", 1);
  launch(queue_, fill, dim3(1), 0, data(), 3);
  launch(side_queue_, fill, dim3(1), 0, data(), 4);
  order_after(main_.get(), side_.get(), make_event());
  EXPECT_EQ(result()[0], 3);
}

TEST_F(Emulator, ACaptureFreezesArgumentsAndMustRejoin) {
  cudaGraph_t graph = nullptr;
  float value = 5;
  cudaStreamBeginCapture(main_.get(), cudaStreamCaptureModeThreadLocal);
  float* out = data();
  std::array<void*, 2> arguments = {static_cast<void*>(&out), &value};
  cudaLaunchKernel(fill, dim3(1), dim3(kThreads), arguments.data(), 0, main_.get());
  ASSERT_EQ(cudaStreamEndCapture(main_.get(), &graph), cudaSuccess);
  value = 6;
  EXPECT_TRUE(std::isnan(result()[0]));
  cudaGraphExec_t executable = nullptr;
  cudaGraphInstantiateWithFlags(&executable, graph, 0);
  cudaGraphLaunch(executable, main_.get());
  EXPECT_EQ(result()[0], 5);
  cudaGraphExecDestroy(executable);
  cudaGraphDestroy(graph);

  cudaStreamBeginCapture(main_.get(), cudaStreamCaptureModeThreadLocal);
  order_after(side_.get(), main_.get(), make_event());
  launch(side_queue_, fill, dim3(1), 0, data(), value);
  EXPECT_EQ(cudaStreamEndCapture(main_.get(), &graph), cudaErrorStreamCaptureUnjoined);
}

TEST_F(EmulatorDeathTest, RulesAreEnforced) {
  EXPECT_DEATH(run(diverge, dim3(1), 0, data()), "only some threads");
  EXPECT_DEATH(*static_cast<volatile float*>(data()) = 1, "");
  EXPECT_DEATH(cudaMemsetAsync(data() + 1, 0, kThreads * sizeof(float), main_.get()),
               "out of bounds");
  EXPECT_DEATH((cudaStreamBeginCapture(main_.get(), cudaStreamCaptureModeThreadLocal), result()),
               "during a capture");
}

TEST_F(EmulatorDeathTest, OverrunsAndMisalignedLoadsAreCaught) {
  if (!kIsSanitized) GTEST_SKIP() << "needs the sanitize preset";
  run(copy_group, dim3(1), 0, data() + 4, data());
  EXPECT_DEATH(run(copy_group, dim3(1), 0, data() + 1, data()), "misaligned");
  EXPECT_DEATH(run(fill, dim3(1), 0, data() + 1, 1.0F), "AddressSanitizer");
  EXPECT_DEATH(run(mirror, dim3(1), kThreads - 2, data(), true), "AddressSanitizer");
}

}  // namespace
}  // namespace trainbench::cuda
