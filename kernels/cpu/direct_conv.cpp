// Cuts a convolution into tasks for the direct kernels, sized for a core's second-level cache.
#include <algorithm>
#include <map>
#include <utility>

#include "kernels/cpu/conv.h"
#include "kernels/cpu/direct_kernels.h"

namespace trainbench::cpu {
namespace {

constexpr int64_t kPanelGroupFloats = 48 << 10;  // Weights that stay cached while pixels stream.
constexpr int64_t kTaskPixels = 64 * int64_t{kTileRows};
constexpr int64_t kBlockOutputs = 264;
constexpr int64_t kBlockColumns = 288;
constexpr int64_t kParallelMultiplies = 1 << 18;

// Cuts [0, count) into `parts` near-equal ranges at multiples of `unit`, dropping empty ones.
std::vector<Range> cut(int64_t count, int64_t parts, int64_t unit) {
  const int64_t units = divide_up(count, unit);
  std::vector<Range> ranges;
  for (int64_t part = 0; part < parts; ++part) {
    const Range range{units * part / parts * unit,
                      std::min(units * (part + 1) / parts * unit, count)};
    if (range.end > range.begin) ranges.push_back(range);
  }
  return ranges;
}

// A window position, and how far its source lies from that of the first tap.
using Taps = std::vector<std::pair<int, int64_t>>;

std::map<Taps, std::vector<Position>> classify_axis(const ConvCall& call, int64_t sources,
                                                    int64_t destinations) {
  const Window& window = call.shape.window;
  const bool forward = call.pass == ConvPass::kForward;
  std::map<Taps, std::vector<Position>> classes;
  for (int64_t destination = 0; destination < destinations; ++destination) {
    Taps taps;
    int64_t first = 0;
    for (int tap = 0; tap < window.size; ++tap) {
      const int64_t strided = destination + window.pad - tap;
      if (!forward && strided % window.stride != 0) continue;
      const int64_t source =
          forward ? (destination * window.stride) - window.pad + tap : strided / window.stride;
      if (source < 0 || source >= sources) continue;
      if (taps.empty()) first = source;
      taps.emplace_back(tap, source - first);
    }
    classes[taps].push_back({destination, first});
  }
  return classes;
}

std::vector<Segment> make_segments(const Taps& rows, const Taps& columns, const Shape& source,
                                   int size) {
  std::vector<Segment> segments;
  for (const auto& [r, down] : rows) {
    for (const auto& [s, across] : columns) {
      const Segment next{((down * source.w) + across) * source.c, ((r * size) + s) * source.c,
                         source.c};
      Segment* last = segments.empty() ? nullptr : &segments.back();
      if (last != nullptr && last->source + last->length == next.source &&
          last->step + last->length == next.step) {
        last->length += next.length;
      } else {
        segments.push_back(next);
      }
    }
  }
  return segments;
}

class GatherConv {
 public:
  GatherConv(const ConvCall& call, Workers& workers) : call_(call), workers_(workers) {
    const ConvShape& shape = call.shape;
    problem_ = call.pass == ConvPass::kForward
                   ? Gather{call.x, shape.input, call.y, shape.output()}
                   : Gather{call.y, shape.output(), call.x, shape.input};
    const Shape& from = problem_.source_shape;
    const Shape& to = problem_.destination_shape;
    problem_.depth = from.c * shape.window.size * shape.window.size;
    for (const auto& [row_taps, rows] : classify_axis(call, from.h, to.h)) {
      for (const auto& [column_taps, columns] : classify_axis(call, from.w, to.w)) {
        classes_.push_back(
            {rows, columns, make_segments(row_taps, column_taps, from, shape.window.size)});
      }
    }
    // The largest first, so that threads finish together.
    std::ranges::stable_sort(classes_, std::greater(), [](const PixelClass& each) {
      return each.rows.size() * each.columns.size();
    });
    panel_count_ = divide_up(to.c, kernels_.panel_width);
    const int64_t bytes = panel_count_ * panel_floats() * size_of(DataType::kF32);
    if (call.has_fixed_weights) {
      kept_ = workers.packed_copy(call.w, bytes);
    } else {
      workers.reserve(bytes);
    }
    plan_tasks();
  }

  void operator()() const {
    auto* packed =
        kept_ ? reinterpret_cast<float*>(kept_->panels.get()) : workers_.scratch<float>();
    const auto pack =
        call_.pass == ConvPass::kForward ? kernels_.pack_forward : kernels_.pack_backward;
    if (!kept_ || !std::exchange(kept_->is_current, true)) {
      workers_.split(workers_.parts_for(panel_count_ * panel_floats()), panel_count_,
                     [&](int, int64_t begin, int64_t end) {
                       pack(call_.w, call_.shape.weights(), {begin, end}, packed);
                     });
    }
    workers_.for_tasks(std::ssize(tasks_), [&](int64_t index, int) {
      const Task& task = tasks_[index];
      kernels_.gather(problem_, classes_[task.pixel_class], task.pixels, task.panels, packed);
    });
  }

 private:
  struct Task {
    size_t pixel_class;
    Range pixels;
    Range panels;
  };

  [[nodiscard]] int64_t panel_floats() const { return problem_.depth * kernels_.panel_width; }

  void plan_tasks() {
    const Shape& to = problem_.destination_shape;
    const int64_t groups =
        std::min(divide_up(panel_count_ * panel_floats(), kPanelGroupFloats), panel_count_);
    const int64_t wanted =
        to.elements() * problem_.depth < kParallelMultiplies ? 1 : 4 * workers_.threads();
    const int64_t task_pixels = std::min(divide_up(to.pixels() * groups, wanted), kTaskPixels);
    for (const Range panels : cut(panel_count_, groups, 1)) {
      for (size_t index = 0; index < classes_.size(); ++index) {
        const int64_t count =
            to.n * std::ssize(classes_[index].rows) * std::ssize(classes_[index].columns);
        for (const Range pixels : cut(count, divide_up(count, task_pixels), kTileRows)) {
          tasks_.push_back({index, pixels, panels});
        }
      }
    }
  }

  ConvCall call_;
  Workers& workers_;
  DirectKernels kernels_ = direct_kernels();
  Gather problem_{};
  int64_t panel_count_ = 0;
  std::shared_ptr<PackedWeights> kept_;
  std::vector<PixelClass> classes_;
  std::vector<Task> tasks_;
};

// Threads share out blocks of the weights. Where those are too few they also share out the
// pixels, each slice summing into a copy of its own; the copies are added in a fixed order.
class WeightGradientConv {
 public:
  WeightGradientConv(const ConvCall& call, Workers& workers)
      : call_(call), workers_(workers), weight_count_(call.shape.weights().elements()) {
    const int64_t outputs = call.shape.outputs;
    const int64_t depth = weight_count_ / outputs;
    const int64_t pixels = call.shape.output().pixels();
    const auto output_ranges = cut(outputs, divide_up(outputs, kBlockOutputs), kTileRows);
    const auto column_ranges = cut(depth, divide_up(depth, kBlockColumns), kernels_.panel_width);
    const int64_t blocks = std::ssize(output_ranges) * std::ssize(column_ranges);
    const int64_t threads = workers.threads();
    const int64_t wanted = threads == 1 ? 1 : divide_up(8 * threads, blocks);
    const auto slices = cut(pixels, std::min(wanted, divide_up(pixels, 4 * kChunkPixels)), 1);
    copies_ = std::ssize(slices) - 1;
    for (size_t slice = 0; slice < slices.size(); ++slice) {
      for (const Range output_range : output_ranges) {
        for (const Range columns : column_ranges) {
          tasks_.push_back({{slices[slice], output_range, columns}, static_cast<int64_t>(slice)});
        }
      }
    }
    workers.reserve(((threads * thread_floats_) + (copies_ * weight_count_)) *
                    size_of(DataType::kF32));
  }

  void operator()() const {
    auto* scratch = workers_.scratch<float>();
    float* copies = scratch + (workers_.threads() * thread_floats_);
    workers_.for_tasks(std::ssize(tasks_), [&](int64_t index, int thread) {
      const auto& [block, slice] = tasks_[index];
      float* dw = slice == 0 ? call_.w : copies + ((slice - 1) * weight_count_);
      kernels_.weight_gradient(call_.shape, call_.x, call_.y, block, dw,
                               scratch + (thread * thread_floats_));
    });
    if (copies_ == 0) return;
    workers_.split(workers_.parts_for(copies_ * weight_count_), weight_count_,
                   [&](int, int64_t begin, int64_t end) {
                     for (int64_t copy = 0; copy < copies_; ++copy) {
                       std::transform(call_.w + begin, call_.w + end,
                                      copies + (copy * weight_count_) + begin, call_.w + begin,
                                      std::plus());
                     }
                   });
  }

 private:
  struct Task {
    WeightBlock block;
    int64_t slice;
  };

  ConvCall call_;
  Workers& workers_;
  DirectKernels kernels_ = direct_kernels();
  int64_t weight_count_;
  int64_t thread_floats_ = kernels_.weight_gradient_scratch_floats(kBlockOutputs, kBlockColumns);
  int64_t copies_ = 0;
  std::vector<Task> tasks_;
};

}  // namespace

Launch bind_direct_conv(const ConvCall& call, Workers& workers) {
  if (call.pass == ConvPass::kWeightGradient) return WeightGradientConv(call, workers);
  return GatherConv(call, workers);
}

}  // namespace trainbench::cpu
