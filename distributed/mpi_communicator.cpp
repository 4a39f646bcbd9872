// Gradient sums through MPI's non-blocking allreduce.
#include <vector>

#include "base/pulse.h"
#include "distributed/communicator.h"
#include "distributed/mpi_error.h"

namespace trainbench {
namespace {

class MpiCommunicator final : public Communicator {
 public:
  void start(void* data, int64_t count, Element element, void* /*stream*/) override {
    if (element != Element::kF32) throw std::logic_error("MPI sums only fp32");
    // Pieces stay in cache while they are added, and each one done shows the watchdog progress.
    constexpr int64_t kPiece = 1 << 20;
    for (int64_t done = 0; done < count; done += kPiece) {
      check_mpi(MPI_Iallreduce(MPI_IN_PLACE, static_cast<float*>(data) + done,
                               static_cast<int>(std::min(kPiece, count - done)), MPI_FLOAT, MPI_SUM,
                               MPI_COMM_WORLD, &requests_.emplace_back()),
                "MPI_Iallreduce");
    }
  }

  // Open MPI advances a collective only inside its own calls, and by little in each.
  void poll() override {
    constexpr int kPolls = 16;
    for (int i = 0; i < kPolls && finished_ < requests_.size(); ++i) {
      int is_done = 0;
      check_mpi(MPI_Test(&requests_[finished_], &is_done, MPI_STATUS_IGNORE), "MPI_Test");
      finished_ += is_done != 0 ? 1 : 0;
    }
  }

  void finish() override {
    for (; finished_ < requests_.size(); ++finished_) {
      const Waiting waiting;
      check_mpi(MPI_Wait(&requests_[finished_], MPI_STATUS_IGNORE), "MPI_Wait");
    }
    requests_.clear();
    finished_ = 0;
  }

 private:
  std::vector<MPI_Request> requests_;
  size_t finished_ = 0;
};

}  // namespace

std::unique_ptr<Communicator> make_mpi_communicator() {
  return std::make_unique<MpiCommunicator>();
}

}  // namespace trainbench
