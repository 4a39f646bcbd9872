#include "kernels/reference/ops.h"

#include <algorithm>
#include <cmath>
#include <limits>
#include <numeric>

#include "kernels/formulas.h"

namespace trainbench::reference {
namespace {

// Calls visit(input pixel, tap, output pixel) wherever a window lies on the image.
template <typename Visit>
void for_each_tap(const Shape& in, const Window& window, Visit visit) {
  const Shape out = window.output(in);
  for (int64_t pixel = 0; pixel < out.pixels(); ++pixel) {
    for (int tap = 0; tap < window.size * window.size; ++tap) {
      const int64_t h = (pixel / out.w % out.h * window.stride) - window.pad + (tap / window.size);
      const int64_t w = (pixel % out.w * window.stride) - window.pad + (tap % window.size);
      if (h < 0 || h >= in.h || w < 0 || w >= in.w) continue;
      visit((((pixel / (out.h * out.w) * in.h) + h) * in.w) + w, tap, pixel);
    }
  }
}

// Calls visit(x index, w index, y index) for every product of a convolution.
template <typename Visit>
void for_each_product(const ConvShape& shape, Visit visit) {
  const int64_t channels = shape.input.c;
  const int taps = shape.window.size * shape.window.size;
  for_each_tap(shape.input, shape.window, [&](int64_t in, int tap, int64_t out) {
    for (int64_t k = 0; k < shape.outputs; ++k) {
      for (int64_t c = 0; c < channels; ++c) {
        visit((in * channels) + c, (((k * taps) + tap) * channels) + c, (out * shape.outputs) + k);
      }
    }
  });
}

template <typename Value>
Numbers generate(size_t count, Value value) {
  Numbers numbers(count);
  for (size_t i = 0; i < count; ++i) numbers[i] = value(i);
  return numbers;
}

template <typename Value>
Numbers sum_by_channel(size_t count, size_t channels, Value value) {
  Numbers sums(channels);
  for (size_t i = 0; i < count; ++i) sums[i % channels] += value(i);
  return sums;
}

class Interpreter {
 public:
  Interpreter(const Program& program, Memory& memory) : program_(program), memory_(memory) {}

  void operator()(const ConvertImages& op) {
    if (op.blocks) {
      convert_to_blocks(op, op.blocks->original.pad);
      return;
    }
    const size_t from = shape(op.pixels).c;
    const size_t to = shape(op.y).c;
    set(op.y, [&](size_t i) {
      const size_t colour = i % to % op.colours;
      if (i % to >= from) return 0.0;
      return (at(op.pixels)[(i / to * from) + (i % to)] * op.scale.at(colour)) +
             op.shift.at(colour);
    });
  }

  void operator()(const Conv& op) {
    const Numbers x = conv_input(op.x, op.prologue, op.shortcut);
    if (op.activation != kNone) at(op.activation) = x;
    const Numbers& w = at(op.w);
    Numbers& y = zeroed(op.y);
    for_each_product(op.shape, [&](int64_t i, int64_t j, int64_t k) { y[k] += x[i] * w[j]; });
    if (op.sum == kNone) return;
    at(op.sum) = sum_by_channel(y.size(), op.shape.outputs, [&](size_t i) { return y[i]; });
    at(op.square_sum) =
        sum_by_channel(y.size(), op.shape.outputs, [&](size_t i) { return y[i] * y[i]; });
  }

  void operator()(const ConvDataGradient& op) {
    const Numbers& dy = at(op.dy);
    const Numbers& w = at(op.w);
    Numbers& dx = zeroed(op.dx);
    for_each_product(op.shape, [&](int64_t i, int64_t j, int64_t k) { dx[i] += dy[k] * w[j]; });
    if (!op.epilogue) return;
    const auto& [norms, shortcut, addend] = *op.epilogue;
    for (size_t i = 0; i < dx.size(); ++i) {
      double before_relu = channel(shortcut, i);
      for (const Norm& norm : norms)
        before_relu += (normalised(norm, i) * channel(norm.gamma, i)) + channel(norm.beta, i);
      dx[i] = before_relu > 0 ? dx[i] + channel(addend, i) : 0;
    }
    for (const Norm& norm : norms) norm_sums(norm, dx);
  }

  void operator()(const ConvWeightGradient& op) {
    const Numbers x = conv_input(op.x, op.prologue);
    const Numbers& dy = at(op.dy);
    Numbers& dw = zeroed(op.dw);
    for_each_product(op.shape, [&](int64_t i, int64_t j, int64_t k) { dw[j] += x[i] * dy[k]; });
  }

  void operator()(const ClearPaddedTaps& op) {
    const Numbers all = at(op.dw);
    Numbers& dw = zeroed(op.dw);
    const int size = op.blocks.original.size;
    const int64_t row =
        ConvShape{{.c = SpaceToDepth::kChannels}, 1, op.blocks.window()}.weights().elements();
    for (int64_t first = 0; first < std::ssize(dw); first += row) {
      for (int tap = 0; tap < size * size; ++tap) {
        const int64_t place = first + op.blocks.place(tap / size, tap % size);
        std::copy_n(&all[place], SpaceToDepth::kColours, &dw[place]);
      }
    }
  }

  void operator()(const JoinSideStream& /*op*/) {}

  void operator()(const NormFromBatch& op) {
    const size_t channels = at(op.norm.mean).size();
    const auto count = static_cast<double>(shape(op.norm.x).pixels());
    Numbers& mean = at(op.norm.mean);
    Numbers variance;
    if (op.sum != kNone) {
      mean = generate(channels, [&](size_t c) { return at(op.sum)[c] / count; });
      variance = generate(
          channels, [&](size_t c) { return (at(op.square_sum)[c] / count) - (mean[c] * mean[c]); });
    } else {
      const Numbers& x = at(op.norm.x);
      mean = sum_by_channel(x.size(), channels, [&](size_t i) { return x[i] / count; });
      variance = sum_by_channel(x.size(), channels, [&](size_t i) {
        return std::pow(x[i] - mean[i % channels], 2) / count;
      });
    }
    set(op.norm.inv_std, [&](size_t c) { return 1 / std::sqrt(variance[c] + 1e-5); });
    set(op.running_mean,
        [&](size_t c) { return (0.9 * at(op.running_mean)[c]) + (0.1 * mean[c]); });
    set(op.running_var, [&](size_t c) {
      return (0.9 * at(op.running_var)[c]) + (0.1 * variance[c] * count / std::max(count - 1, 1.0));
    });
    set_affine(op.affine, op.norm.gamma, op.norm.beta, mean, variance);
  }

  void operator()(const NormFromRunning& op) {
    set_affine(op.affine, op.gamma, op.beta, at(op.running_mean), at(op.running_var));
  }

  void operator()(const Activate& op) {
    set(op.y, [&](size_t i) {
      const double sum = term(op.first, i) + term(op.second, i);
      return op.relu ? std::max(sum, 0.0) : sum;
    });
    if (op.mask == kNone) return;
    Numbers& mask = zeroed(op.mask);
    const Numbers& y = at(op.y);
    for (size_t i = 0; i < y.size(); ++i) mask[i / 8] += y[i] > 0 ? 1 << (i % 8) : 0;
  }

  void operator()(const ActivatePool& op) {
    const Shape in = shape(op.term.x);
    Numbers& y = at(op.y);
    std::ranges::fill(y, -std::numeric_limits<double>::infinity());
    Numbers argmax(y.size());
    for_each_tap(in, op.window, [&](int64_t from, int tap, int64_t to) {
      for (int64_t c = 0; c < in.c; ++c) {
        const double x = term(op.term, (from * in.c) + c);
        const int64_t i = (to * in.c) + c;
        if (x <= y[i]) continue;
        y[i] = op.relu ? std::max(x, 0.0) : x;
        argmax[i] = op.relu && x <= 0 ? kNoArgmax : tap;
      }
    });
    if (op.argmax != kNone) at(op.argmax) = argmax;
  }

  void operator()(const ActivationBackward& op) {
    const Numbers g = upstream(op.upstream);
    if (op.g != kNone) at(op.g) = g;
    if (op.d_bias != kNone) {
      at(op.d_bias) = sum_by_channel(g.size(), op.upstream.shape.c, [&](size_t i) { return g[i]; });
    }
    for (const Norm& norm : op.norms) norm_sums(norm, g);
  }

  void operator()(const NormGradient& op) {
    const Numbers g = upstream(op.upstream);
    for (const Norm& norm : op.norms) {
      set(norm.dx, [&](size_t i) {
        return (g[i] * channel(norm.dx_of_g, i)) + (at(norm.x)[i] * channel(norm.dx_of_x, i)) +
               channel(norm.dx_constant, i);
      });
    }
  }

  void operator()(const AveragePool& op) {
    const Shape in = shape(op.x);
    Numbers& y = zeroed(op.y);
    for (int64_t i = 0; i < in.elements(); ++i) y[pooled(in, i)] += at(op.x)[i] / area(in);
  }
  void operator()(const AveragePoolGradient& op) {
    const Shape in = shape(op.dx);
    set(op.dx, [&](size_t i) { return at(op.dy)[pooled(in, static_cast<int64_t>(i))] / area(in); });
  }

  void operator()(const Dropout& op) {
    const uint32_t key = dropout_key(memory_.controls.dropout_seed, op.layer);
    set(op.y, [&](size_t i) {
      return dropout_hash(key, i) * 0x1p-32 < op.rate ? 0 : at(op.x)[i] / (1.0 - op.rate);
    });
  }

  void operator()(const Loss& op) {
    const Shape logits = shape(op.logits);
    const double weight = double{memory_.controls.loss_weight} * memory_.state.loss_scale;
    if (op.d_logits != kNone) zeroed(op.d_logits);
    for (int64_t n = 0; n < logits.n; ++n) {
      const double* row = &at(op.logits)[n * logits.c];
      const auto label = static_cast<int>(at(op.labels)[n]);
      if (label < 0) continue;
      double sum = 0;
      for (int c = 0; c < op.classes; ++c) sum += std::exp(row[c]);
      std::vector<int> ranking(op.classes);
      std::iota(ranking.begin(), ranking.end(), 0);
      std::ranges::stable_sort(ranking, std::greater(), [&](int c) { return row[c]; });
      const auto place = std::ranges::find(ranking, label) - ranking.begin();
      memory_.state.correct += place == 0 ? 1 : 0;
      memory_.state.correct_top5 += place < 5 ? 1 : 0;
      for (int c = 0; c < op.classes; ++c) {
        const double target =
            (c == label ? 1.0 - op.smoothing : 0) + (double{op.smoothing} / op.classes);
        memory_.state.loss_sum += target * (std::log(sum) - row[c]);
        if (op.d_logits != kNone)
          at(op.d_logits)[(n * logits.c) + c] = weight * ((std::exp(row[c]) / sum) - target);
      }
    }
  }

  void operator()(const Convert& op) {
    set(op.y, [&](size_t i) { return at(op.x)[i] * op.factor; });
  }
  void operator()(const Zero& op) { zeroed(op.y); }
  void operator()(const CheckOverflow& op) {
    for (const double g : at(op.gradients)) memory_.state.overflow |= std::isfinite(g) ? 0 : 1;
  }

  void operator()(const Update& op) {
    if (memory_.state.overflow != 0) return;
    Numbers& weights = at(op.weights);
    Numbers& moment = at(op.moment);
    for (size_t i = 0; i < weights.size(); ++i) {
      const double g = (at(op.gradients)[i] / memory_.state.loss_scale) +
                       (op.optimizer.weight_decay * weights[i]);
      double step = 0;
      if (op.optimizer.kind == OptimizerKind::kSgd) {
        step = moment[i] = (op.optimizer.momentum * moment[i]) + g;
      } else {
        double& past = at(op.second_moment)[i];
        moment[i] = (0.9 * moment[i]) + (0.1 * g * g);
        step = std::sqrt(past + 1e-6) / std::sqrt(moment[i] + 1e-6) * g;
        past = (0.9 * past) + (0.1 * step * step);
      }
      weights[i] -= memory_.controls.learning_rate * step;
    }
    if (op.weights_16bit != kNone) at(op.weights_16bit) = weights;
  }

  void operator()(const AdjustLossScale& /*op*/) {
    StepState& state = memory_.state;
    state.skipped_steps += state.overflow;
    state.clean_steps = state.overflow != 0 ? 0 : (state.clean_steps + 1) % kLossScaleGrowthSteps;
    if (state.clean_steps == 0) state.loss_scale *= state.overflow != 0 ? 0.5F : 2.0F;
    state.loss_scale = std::clamp(state.loss_scale, 1.0F, kMaxLossScale);
    state.overflow = 0;
  }

 private:
  [[nodiscard]] const Shape& shape(TensorId id) const { return program_.tensors[id].shape; }
  Numbers& at(TensorId id) { return memory_.tensors.at(id); }
  Numbers& zeroed(TensorId id) { return at(id) = Numbers(at(id).size()); }
  template <typename Value>
  void set(TensorId id, Value value) {
    at(id) = generate(at(id).size(), value);
  }
  // Element i of a tensor that repeats along the pixels, or is as large as they are.
  double channel(TensorId id, size_t i, double absent = 0) {
    return id == kNone ? absent : at(id)[i % at(id).size()];
  }
  static double area(const Shape& in) { return static_cast<double>(in.h * in.w); }
  static int64_t pooled(const Shape& in, int64_t i) {
    return (i / (in.h * in.w * in.c) * in.c) + (i % in.c);
  }

  void convert_to_blocks(const ConvertImages& op, int pad) {
    constexpr int kBlock = SpaceToDepth::kBlock;
    const Shape from = shape(op.pixels);
    const Shape to = shape(op.y);
    Numbers& y = zeroed(op.y);
    for (int64_t pixel = 0; pixel < from.pixels(); ++pixel) {
      const int64_t h = (pixel / from.w % from.h) + pad;
      const int64_t w = (pixel % from.w) + pad;
      if (h / kBlock >= to.h || w / kBlock >= to.w) continue;
      const int64_t block =
          (((pixel / (from.h * from.w) * to.h) + (h / kBlock)) * to.w) + (w / kBlock);
      const int64_t first =
          (block * to.c) + (((h % kBlock * kBlock) + (w % kBlock)) * SpaceToDepth::kColours);
      for (int c = 0; c < op.colours; ++c)
        y[first + c] = (at(op.pixels)[(pixel * from.c) + c] * op.scale.at(c)) + op.shift.at(c);
    }
  }

  double term(const Term& t, size_t i) {
    return (channel(t.x, i) * channel(t.affine.scale, i, 1)) + channel(t.affine.shift, i);
  }
  double normalised(const Norm& norm, size_t i) {
    return (at(norm.x)[i] - channel(norm.mean, i)) * channel(norm.inv_std, i);
  }
  Numbers conv_input(TensorId x, const Affine& prologue, const Term& shortcut = {}) {
    if (prologue.scale == kNone) return at(x);
    return generate(at(x).size(), [&](size_t i) {
      return std::max(term({x, prologue}, i) + term(shortcut, i), 0.0);
    });
  }

  void set_affine(const Affine& affine, TensorId gamma, TensorId beta, const Numbers& mean,
                  const Numbers& variance) {
    set(affine.scale, [&](size_t c) { return at(gamma)[c] / std::sqrt(variance[c] + 1e-5); });
    set(affine.shift, [&](size_t c) { return at(beta)[c] - (mean[c] * at(affine.scale)[c]); });
  }

  Numbers upstream(const Upstream& up) {
    const int64_t channels = up.shape.c;
    Numbers dy = at(up.dy);
    if (up.dy2 != kNone) {
      const Window strided{.stride = up.dy2_stride};
      for_each_tap(up.pool.output(up.shape), strided, [&](int64_t to, int, int64_t from) {
        for (int64_t c = 0; c < channels; ++c)
          dy[(to * channels) + c] += at(up.dy2)[(from * channels) + c];
      });
    }
    if (up.argmax == kNone) {
      return generate(dy.size(), [&](size_t i) {
        const auto bits = static_cast<unsigned>(channel(up.mask, i / 8, 255));
        return ((bits >> (i % 8)) & 1) != 0 ? dy[i] : 0;
      });
    }
    Numbers g(up.shape.elements());
    for_each_tap(up.shape, up.pool, [&](int64_t to, int tap, int64_t from) {
      for (int64_t c = 0; c < channels; ++c) {
        if (at(up.argmax)[(from * channels) + c] == tap)
          g[(to * channels) + c] += dy[(from * channels) + c];
      }
    });
    return g;
  }

  void norm_sums(const Norm& norm, const Numbers& g) {
    const size_t channels = at(norm.mean).size();
    const auto count = static_cast<double>(shape(norm.x).pixels());
    at(norm.d_beta) = sum_by_channel(g.size(), channels, [&](size_t i) { return g[i]; });
    at(norm.d_gamma) =
        sum_by_channel(g.size(), channels, [&](size_t i) { return g[i] * normalised(norm, i); });
    set(norm.dx_of_g, [&](size_t c) { return at(norm.gamma)[c] * at(norm.inv_std)[c]; });
    set(norm.dx_of_x, [&](size_t c) {
      return -at(norm.dx_of_g)[c] * at(norm.inv_std)[c] * at(norm.d_gamma)[c] / count;
    });
    set(norm.dx_constant, [&](size_t c) {
      return (-at(norm.dx_of_g)[c] * at(norm.d_beta)[c] / count) -
             (at(norm.dx_of_x)[c] * at(norm.mean)[c]);
    });
  }

  const Program& program_;
  Memory& memory_;
};

}  // namespace

void run(const Program& program, const Op& op, Memory& memory) {
  std::visit(Interpreter(program, memory), op);
}

}  // namespace trainbench::reference
