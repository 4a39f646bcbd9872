// Gradient allreduce through NCCL. This file is built into the CUDA module.
#include <fmt/ranges.h>
#include <nccl.h>

#include <cstdio>
#include <cstdlib>
#include <fstream>
#include <set>
#include <sstream>

#include "base/error.h"
#include "base/system/host.h"
#include "distributed/communicator.h"

namespace trainbench {
namespace {

std::string explain(ncclResult_t status, const char* call) {
  return fmt::format("{} failed: {}: {}; set NCCL_DEBUG=INFO for more", call,
                     ncclGetErrorString(status), ncclGetLastError(nullptr));
}

void check(ncclResult_t status, const char* call) {
  if (status != ncclSuccess) throw RunError("nccl_error", "{}", explain(status, call));
}

// NCCL names its transports only in its log. So unless the user has asked for that log, it goes
// to a file that has no name, and that therefore vanishes however the process ends.
class TransportLog {
 public:
  TransportLog() {
    if (!environment("NCCL_DEBUG").empty() || !environment("NCCL_DEBUG_FILE").empty()) return;
    file_.reset(std::tmpfile());
    if (!file_) return;
    path_ = fmt::format("/proc/self/fd/{}", ::fileno(file_.get()));
    ::setenv("NCCL_DEBUG", "INFO", 1);
    ::setenv("NCCL_DEBUG_FILE", path_.c_str(), 1);
  }

  // Lines read "... Channel 00/0 : 0[0] -> 1[1] via P2P/IPC", or "... via NET/Socket/0".
  [[nodiscard]] std::string transports() const {
    std::set<std::string> names;
    std::ifstream log(path_);
    for (std::string line; std::getline(log, line);) {
      const size_t via = line.find(" via ");
      if (via == std::string::npos || line.find("Channel ") == std::string::npos) continue;
      std::istringstream parts(line.substr(via + 5, line.find(' ', via + 5) - via - 5));
      std::string name;
      for (std::string part; std::getline(parts, part, '/');) {
        // A device's number differs between ranks and launches.
        if (part.find_first_of("0123456789") != 0) name += (name.empty() ? "" : "/") + part;
      }
      names.insert(name);
    }
    return fmt::format("{}", fmt::join(names, ", "));
  }

 private:
  std::unique_ptr<std::FILE, int (*)(std::FILE*)> file_{nullptr, std::fclose};
  std::string path_;
};

class NcclCommunicator final : public Communicator {
 public:
  // With one rank, ncclSum launches no kernel. ncclAvg does, and gives the same result.
  explicit NcclCommunicator(const NcclOptions& options)
      : operation_(options.size == 1 ? ncclAvg : ncclSum) {
    ncclUniqueId id{};
    if (options.rank == 0) check(ncclGetUniqueId(&id), "ncclGetUniqueId");
    options.broadcast({id.internal, sizeof(id.internal)}).copy(id.internal, sizeof(id.internal));
    // In non-blocking mode a helper thread launches the kernel, so an event recorded after the
    // call could precede it.
    check(ncclCommInitRank(&communicator_, options.size, id, options.rank), "ncclCommInitRank");
  }
  ~NcclCommunicator() override { ncclCommDestroy(communicator_); }

  void start(void* data, int64_t count, Element element, void* stream) override {
    ncclDataType_t type = ncclFloat32;
    if (element != Element::kF32) type = element == Element::kF16 ? ncclFloat16 : ncclBfloat16;
    check(ncclAllReduce(data, data, count, type, operation_, communicator_,
                        static_cast<cudaStream_t>(stream)),
          "ncclAllReduce");
  }

  std::string asynchronous_error() override {
    ncclResult_t status = ncclSuccess;
    if (const ncclResult_t own = ncclCommGetAsyncError(communicator_, &status);
        own != ncclSuccess) {
      return explain(own, "ncclCommGetAsyncError");
    }
    return status == ncclSuccess || status == ncclInProgress ? "" : explain(status, "an allreduce");
  }

  std::string transport() override { return log_.transports(); }

 private:
  TransportLog log_;
  ncclRedOp_t operation_;
  ncclComm_t communicator_ = nullptr;
};

}  // namespace
}  // namespace trainbench

extern "C" trainbench::Communicator* trainbench_make_nccl(const trainbench::NcclOptions& options) {
  return new trainbench::NcclCommunicator(options);
}
