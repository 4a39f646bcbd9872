#include "kernels/cpu/ops.h"

#include <algorithm>
#include <cstring>

#include "base/error.h"
#include "kernels/cpu/bfloat16.h"
#include "kernels/cpu/conv/conv.h"
#include "kernels/cpu/row_kernels.h"
#include "kernels/formulas.h"
#include "kernels/resolve.h"

namespace trainbench::cpu {
namespace {

// Runs a kernel that keeps sums by channel, each part in its own scratch, and adds them up.
class ChannelSums {
 public:
  ChannelSums(Workers& workers, const Shape& shape)
      : workers_(workers),
        shape_(shape),
        parts_(workers.parts_for(shape.elements())),
        // Whole pages, so that one core's prefetching never takes another's lines.
        part_bytes_(round_up(shape.c * RowScratch::kSums * 12, 4096)) {
    workers.reserve(parts_ * part_bytes_);
  }

  template <typename Args>
  void run(void (*kernel)(const Args&, Range, const RowScratch&), const Args& args) const {
    workers_.split(parts_, shape_.pixels(), [&](int part, int64_t begin, int64_t end) {
      std::memset(scratch(part).totals, 0, part_bytes_);
      kernel(args, {begin, end}, scratch(part));
    });
  }

  [[nodiscard]] double total(int sum, int c) const {
    double result = 0;
    for (int part = 0; part < parts_; ++part) result += scratch(part).totals[(sum * shape_.c) + c];
    return result;
  }

 private:
  [[nodiscard]] RowScratch scratch(int part) const {
    auto* totals = reinterpret_cast<double*>(workers_.scratch<std::byte>() + (part * part_bytes_));
    auto* recent = reinterpret_cast<float*>(totals + (RowScratch::kSums * shape_.c));
    return {totals, recent};
  }

  Workers& workers_;
  Shape shape_;
  int parts_;
  int64_t part_bytes_;
};

template <typename T, typename Pixel>
void convert_images(const ImageArgs& arguments, Range rows) {
  const ImageArgs args = arguments;
  const Pixel* from = static_cast<const Pixel*>(args.pixels) + (rows.begin * args.source_width);
  T* to = static_cast<T*>(args.y) + (rows.begin * args.width);
  const auto convert = [&](Pixel pixel, int colour) {
    return static_cast<T>((static_cast<float>(pixel) * args.scale[colour]) + args.shift[colour]);
  };
  if (args.colours == 1 && args.width == args.source_width) {
    // The compiler can vectorise this case.
    std::transform(from, from + (rows.size() * args.width), to,
                   [&](Pixel pixel) { return convert(pixel, 0); });
    return;
  }
  for (int64_t row = 0; row < rows.size(); ++row, from += args.source_width, to += args.width) {
    for (int i = 0, colour = 0; i < args.width; ++i) {
      to[i] = i < args.source_width ? convert(from[i], colour) : T{};
      if (++colour == args.colours) colour = 0;
    }
  }
}

template <typename T>
void softmax_loss(const LossArgs& args, int64_t row) {
  const auto logit = [logits = static_cast<const T*>(args.logits) + (row * args.width)](int c) {
    return static_cast<float>(logits[c]);
  };
  const int label = args.labels[row];
  T* gradient =
      args.d_logits == nullptr ? nullptr : static_cast<T*>(args.d_logits) + (row * args.width);
  if (gradient != nullptr) std::fill_n(gradient, args.width, T{});
  if (label < 0) return;
  float best = logit(0);
  for (int c = 1; c < args.classes; ++c) best = std::max(best, logit(c));
  double sum = 0;
  double expected_gap = 0;
  int better = 0;
  for (int c = 0; c < args.classes; ++c) {
    sum += std::exp(logit(c) - best);
    expected_gap += target_share(args, c, label) * (best - logit(c));
    better += outranks(logit(c), c, logit(label), label) ? 1 : 0;
  }
  args.state->loss_sum += std::log(sum) + expected_gap;
  args.state->correct += better == 0 ? 1 : 0;
  args.state->correct_top5 += better < 5 ? 1 : 0;
  if (gradient == nullptr) return;
  const float weight = args.controls->loss_weight * args.state->loss_scale;
  for (int c = 0; c < args.classes; ++c) {
    gradient[c] = static_cast<T>(static_cast<float>(
        ((std::exp(logit(c) - best) / sum) - target_share(args, c, label)) * weight));
  }
}

template <typename T>
void average_pool(const Shape& shape, const T* x, T* y) {
  const int64_t area = shape.h * shape.w;
  const float share = 1 / static_cast<float>(area);
  for (int64_t group = 0; group < shape.c; group += kChannelGroup) {
    std::array<float, kChannelGroup> sums{};
    for (int64_t pixel = 0; pixel < area; ++pixel) {
      for (int c = 0; c < kChannelGroup; ++c)
        sums[c] += static_cast<float>(x[(pixel * shape.c) + group + c]) * share;
    }
    for (int c = 0; c < kChannelGroup; ++c) y[group + c] = static_cast<T>(sums[c]);
  }
}

template <typename T>
void average_pool_gradient(const Shape& shape, T* dx, const T* dy) {
  const int64_t area = shape.h * shape.w;
  const float share = 1 / static_cast<float>(area);
  for (int64_t c = 0; c < shape.c; ++c) dx[c] = static_cast<T>(static_cast<float>(dy[c]) * share);
  for (int64_t pixel = 1; pixel < area; ++pixel) std::copy_n(dx, shape.c, dx + (pixel * shape.c));
}

void store_affine(const StatisticsArgs& args, int c, ScaleShift affine) {
  static_cast<float*>(args.scale)[c] = affine.scale;
  static_cast<float*>(args.shift)[c] = affine.shift;
}

void require_plain(bool is_plain, std::string_view op) {
  if (!is_plain) throw RunError("unsupported", "the CPU has no fused or fp16 form of {}", op);
}

// T is the type of the activations.
template <typename T>
class Binder {
 public:
  Binder(const Binding& binding, CpuConv conv, Workers& workers)
      : b_(binding), conv_(conv), workers_(workers) {}

  Launch operator()(const ConvertImages& op) const {
    require_plain(!op.blocks, ConvertImages::kName);
    const ImageArgs args = resolve(b_, op);
    return over(args.rows, args.width, args,
                args.pixels_are_bytes ? convert_images<T, uint8_t> : convert_images<T, float>);
  }

  Launch operator()(const Conv& op) const {
    require_plain(op.sum == kNone && op.prologue.scale == kNone, Conv::kName);
    return conv(ConvPass::kForward, op.shape, op.x, op.w, op.y);
  }
  Launch operator()(const ConvDataGradient& op) const {
    require_plain(!op.epilogue, ConvDataGradient::kName);
    return conv(ConvPass::kDataGradient, op.shape, op.dx, op.w, op.dy);
  }
  Launch operator()(const ConvWeightGradient& op) const {
    require_plain(op.prologue.scale == kNone, ConvWeightGradient::kName);
    return conv(ConvPass::kWeightGradient, op.shape, op.x, op.dw, op.dy);
  }
  Launch operator()(const ClearPaddedTaps& /*op*/) const {
    throw RunError("unsupported", "the CPU has no space-to-depth stem");
  }
  // There is one stream, and it has already run the work.
  Launch operator()(const JoinSideStream& /*op*/) const {
    return [] {};
  }

  Launch operator()(const NormFromBatch& op) const {
    require_plain(op.sum == kNone, NormFromBatch::kName);
    const StatisticsArgs args = resolve(b_, op);
    return [args, sums = ChannelSums(workers_, args.shape),
            kernel = kernels(args.shape.c).sum_moments] {
      sums.run(kernel, args);
      for (int c = 0; c < args.shape.c; ++c) {
        const auto origin = static_cast<float>(static_cast<const T*>(args.norm.x)[c]);
        store_affine(args, c, finish_moments(args, c, origin, sums.total(0, c), sums.total(1, c)));
      }
    };
  }
  Launch operator()(const NormFromRunning& op) const {
    return [args = resolve(b_, op)] {
      for (int c = 0; c < args.shape.c; ++c) store_affine(args, c, running_affine(args, c));
    };
  }

  Launch operator()(const Activate& op) const {
    const ActivateArgs args = resolve(b_, op);
    return over(args.shape.pixels(), args.shape.c, args, kernels(args.shape.c).activate);
  }
  Launch operator()(const ActivatePool& op) const {
    const PoolArgs args = resolve(b_, op);
    return over(args.output.pixels(), args.output.c, args, kernels(args.output.c).activate_pool);
  }

  Launch operator()(const ActivationBackward& op) const {
    const Shape shape = op.upstream.shape;
    return [args = resolve(b_, op), shape, sums = ChannelSums(workers_, shape),
            kernel = kernels(shape.c).gather_gradient] {
      sums.run(kernel, args);
      for (int c = 0; c < shape.c; ++c) {
        const double sum = sums.total(0, c);
        if (args.d_bias != nullptr) args.d_bias[c] = static_cast<float>(sum);
        for (int i = 0; i < args.norm_count; ++i) {
          finish_norm_gradient(args.norms[i], c, static_cast<double>(shape.pixels()), sum,
                               sums.total(i + 1, c));
        }
      }
    };
  }
  Launch operator()(const NormGradient& op) const {
    const Shape shape = op.upstream.shape;
    return over(shape.pixels(), shape.c, resolve(b_, op), kernels(shape.c).norm_gradient);
  }

  Launch operator()(const AveragePool& op) const {
    return over_images(op.x, op.y, average_pool<T>);
  }
  Launch operator()(const AveragePoolGradient& op) const {
    return over_images(op.dx, op.dy, average_pool_gradient<T>);
  }

  Launch operator()(const Dropout& op) const {
    return over_elements(resolve(b_, op), &RowKernels::dropout);
  }
  Launch operator()(const Loss& op) const {
    return [args = resolve(b_, op)] {
      for (int64_t row = 0; row < args.rows; ++row) softmax_loss<T>(args, row);
    };
  }
  Launch operator()(const Zero& op) const {
    return
        [y = b_.at(op.y), bytes = b_.program.tensors[op.y].bytes()] { std::memset(y, 0, bytes); };
  }

  Launch operator()(const Update& op) const {
    const UpdateArgs args = resolve(b_, op);
    return [state = args.state, update = over_elements(args, &RowKernels::update)] {
      if (state->overflow == 0) update();
    };
  }

  Launch operator()(const Convert& op) const {
    const ConvertArgs args{b_.at(op.x), b_.at(op.y), b_.shape(op.y).elements()};
    if (b_.type(op.y) == DataType::kF32) return over_elements(args, &RowKernels::widen);
    return [args, narrow = over_elements(args, &RowKernels::narrow), &workers = workers_] {
      narrow();
      workers.note_write(args.y, args.count * sizeof(T));
    };
  }

  // Only fp16 programs hold these.
  Launch operator()(const CheckOverflow& /*op*/) const { return refuse(CheckOverflow::kName); }
  Launch operator()(const AdjustLossScale& /*op*/) const { return refuse(AdjustLossScale::kName); }

 private:
  static constexpr DataType kType = sizeof(T) == sizeof(float) ? DataType::kF32 : DataType::kBf16;

  static RowKernels kernels(int64_t width) { return row_kernels(kType, width); }
  static Launch refuse(std::string_view op) {
    require_plain(false, op);
    return {};
  }

  [[nodiscard]] Launch conv(ConvPass pass, const ConvShape& shape, TensorId x, TensorId w,
                            TensorId y) const {
    const ConvCall call{
        pass, shape, kType, b_.at(x), b_.at(w), b_.at(y), b_.program.has_fixed_weights};
    if (conv_ == CpuConv::kOneDnn) return bind_onednn_conv(call, workers_);
    return conv_ == CpuConv::kWinograd && suits_winograd(call) ? bind_winograd_conv(call, workers_)
                                                               : bind_direct_conv(call, workers_);
  }

  template <typename Args>
  [[nodiscard]] Launch over(int64_t rows, int64_t width, const Args& args,
                            void (*kernel)(const Args&, Range)) const {
    return [=, &workers = workers_, parts = workers_.parts_for(rows * width)] {
      workers.split(parts, rows,
                    [&](int, int64_t begin, int64_t end) { kernel(args, {begin, end}); });
    };
  }

  template <typename Args>
  [[nodiscard]] Launch over_elements(const Args& args,
                                     void (*RowKernels::*member)(const Args&, Range)) const {
    const RowKernels all = kernels(args.count);
    return [args, kernel = all.*member, lanes = all.lanes, &workers = workers_] {
      workers.split(
          workers.parts_for(args.count), args.count / lanes,
          [&](int, int64_t begin, int64_t end) { kernel(args, {begin * lanes, end * lanes}); });
    };
  }

  // Calls kernel(shape, one image of `whole`, that image's row of `pooled`).
  template <typename Kernel>
  [[nodiscard]] Launch over_images(TensorId whole, TensorId pooled, Kernel kernel) const {
    return [kernel, &workers = workers_, shape = b_.shape(whole), images = b_.at<T>(whole),
            rows = b_.at<T>(pooled)] {
      workers.for_tasks(shape.n, [&](int64_t n, int) {
        kernel(shape, images + (n * shape.h * shape.w * shape.c), rows + (n * shape.c));
      });
    };
  }

  const Binding& b_;
  CpuConv conv_;
  Workers& workers_;
};

}  // namespace

Launch bind_op(const Binding& binding, const Op& op, CpuConv conv, Workers& workers) {
  const Accesses all = accesses(op);
  const auto has = [&](DataType type) {
    const auto is_it = [&](TensorId id) { return binding.type(id) == type; };
    return std::ranges::any_of(all.reads, is_it) || std::ranges::any_of(all.writes, is_it);
  };
  require_plain(!has(DataType::kF16), name(op));
  if (has(DataType::kBf16)) return std::visit(Binder<BFloat16>(binding, conv, workers), op);
  return std::visit(Binder<float>(binding, conv, workers), op);
}

}  // namespace trainbench::cpu
