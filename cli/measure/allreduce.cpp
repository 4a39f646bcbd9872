// `trainbench allreduce`: the bandwidth and latency of the collective alone.
#include "harness/allreduce.h"

#include <fmt/core.h>

#include <utility>

#include "base/error.h"
#include "base/text/console.h"
#include "cli/commands.h"
#include "cli/measure/measuring.h"
#include "harness/pairwise.h"

namespace trainbench {
namespace {

constexpr int64_t kMaxBytes = int64_t{16} << 30;

// "64M" is 64 * 2^20, as in nccl-tests.
int64_t read_bytes(const std::string& text) {
  const size_t suffix = std::string_view("kmg").find(lower(text).back());
  const int shift = suffix == std::string_view::npos ? 0 : 10 * (static_cast<int>(suffix) + 1);
  return read_integer(shift == 0 ? text : text.substr(0, text.size() - 1), {1, kMaxBytes >> shift})
         << shift;
}

int find_slow_links(const SweepOptions& options, const MeasuringOptions& measuring) {
  const auto print_link = [&](const std::string& ends, const LinkSpeed& link) {
    print_output(fmt::format("{:>10.3f} GB/s  {}\n", link.gb_per_sec, printable(ends)),
                 measuring.results());
  };
  return measuring.measure(
      {{"model", "allreduce"}}, {}, "",
      [&](Session& session) {
        session.world.run_and_share_errors([&] {
          if (options.min_bytes != SweepOptions().min_bytes ||
              options.factor != SweepOptions().factor)
            throw InputError("--pairwise measures one size, which --max-bytes sets");
        });
        measure_pairs(session, options, print_link);
      },
      [&](const Record& record) {
        print_output(
            fmt::format("the slowest link has {:.0f}% of the usual bandwidth, after {} round(s)\n",
                        100 * *record.metrics.find("slowest_link_ratio"),
                        *record.metrics.find("pairwise_rounds")),
            measuring.results());
      });
}

int sweep(const SweepOptions& options, const MeasuringOptions& measuring) {
  bool has_heading = false;
  const auto print_row = [&](const AllreduceSample& sample) {
    if (!std::exchange(has_heading, true)) {
      print_output(fmt::format("{:>12}{:>14}{:>14}{:>14}{:>8}\n", "bytes", "time (us)",
                               "algbw (GB/s)", "busbw (GB/s)", "wrong"),
                   measuring.results());
    }
    print_output(
        fmt::format("{:>12}{:>14.1f}{:>14.3f}{:>14.3f}{:>8}\n", sample.bytes, 1e6 * sample.seconds,
                    sample.algorithm_bandwidth(), sample.bus_bandwidth(), sample.wrong),
        measuring.results());
  };
  return measuring.measure(
      {{"model", "allreduce"}}, {}, "",
      [&](Session& session) { sweep_allreduce(session, options, print_row); },
      [&](const Record& record) {
        print_output(fmt::format("bus bandwidth: {:.3f} GB/s on average, {:.3f} at the peak\n",
                                 *record.metrics.find("busbw_gb_per_sec"),
                                 *record.metrics.find("peak_busbw_gb_per_sec")),
                     measuring.results());
      });
}

}  // namespace

Command allreduce_command() {
  Command command(
      "allreduce", "Measure the bandwidth and latency of the collective alone",
      "mpirun -np 8 --bind-to none trainbench allreduce --max-bytes 256M --output net.json");
  auto& options = command.state<SweepOptions>();
  auto& measuring = command.state<MeasuringOptions>();
  command.value("--min-bytes", "SIZE", options.min_bytes, read_bytes, "The first size; default 1K");
  command.value("--max-bytes", "SIZE", options.max_bytes, read_bytes,
                "The last size; default 128M");
  command.integer("--factor", options.factor, {2, 1024}, "From one size to the next; default 2");
  command.integer("--iterations", options.iterations, {1, 1000000},
                  "Timed allreduces at each size; default 20");
  auto& is_pairwise = command.state<bool>();
  command.flag("--pairwise", is_pairwise,
               "Measure every two hosts at the last size, and name a slow link");
  declare_device_choice(command, options.device);
  measuring.declare(command);
  command.action = [&options, &measuring, &is_pairwise] {
    options.device.expects_gpu = measuring.names_gpu_image();
    options.device.precision = Precision::kFp32;
    options.device.threads = 1;
    return is_pairwise ? find_slow_links(options, measuring) : sweep(options, measuring);
  };
  return command;
}

}  // namespace trainbench
