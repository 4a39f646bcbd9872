// Lowers stages, last first, to the ops of the backward pass.
#include <algorithm>
#include <set>
#include <utility>

#include "graph/compiler/lowering.h"

namespace trainbench {
namespace {

// One reader's share of a value's gradient. Shares are not added up as they arrive: the op that
// consumes them reads both. That moves no more memory, and needs no accumulating convolution.
struct Share {
  TensorId tensor;
  int stride = 1;
  bool is_shared = false;  // Another value's gradient is this tensor too.
};

class Backward {
 public:
  explicit Backward(Lowering& lowering)
      : l_(lowering),
        shares_(lowering.network.size()),
        in_place_(!l_.options.schedule.side_stream) {
    for (const Parameter& parameter : l_.layout.parameters()) {
      if (parameter.is_trained()) unfinished_.insert(parameter.offset);
    }
  }

  void run(TensorId d_logits) {
    give(l_.network.logits(), {d_logits});
    for (size_t index = l_.stages.size() - 1; index > 0; --index) {
      lower_stage(l_.stages[index]);
      close_finished_buckets();
    }
  }

 private:
  void lower_stage(const Stage& stage) {
    const Layer& layer = l_.network[stage.output];
    if (!stage.terms.empty()) {
      lower_activation(stage);
    } else if (layer.kind == LayerKind::kAveragePool) {
      const TensorId dx = l_.activation(l_.shape(layer.input));
      l_.emit(AveragePoolGradient{take_whole(stage.output), dx});
      give(layer.input, {dx});
    } else if (layer.kind == LayerKind::kDropout) {
      const TensorId dx = l_.activation(l_.shape(layer.input));
      l_.emit(Dropout{take_whole(stage.output), dx, l_.program.controls, layer.rate,
                      static_cast<uint32_t>(stage.output)});
      give(layer.input, {dx});
    } else {
      lower_conv(stage.output);
    }
  }

  void lower_conv(Value conv) {
    const Value input = l_.network[conv].input;
    const TensorId dy = take_whole(conv);
    Lowered& x = l_.values[input];
    if (x.recompute) {
      x.recompute->y = x.tensor = l_.activation(l_.shape(input));
      x.recompute->mask = x.route = l_.mask(l_.shape(input));
      l_.emit(*x.recompute);
    }
    // The data gradient goes first, so that the weight gradient, which is bound by arithmetic,
    // can overlap the batch-norm passes that follow, which are bound by memory.
    join_side_stream();
    if (input != Network::kImages) lower_data_gradient(conv, dy);
    const ConvWeightGradient op{
        l_.conv_shape(conv),         x.tensor,   dy,
        finish(conv, Role::kWeight), x.prologue, l_.options.schedule.side_stream};
    if (x.prologue.scale != kNone) l_.note_fused(conv, Form::kPrologue);
    l_.emit(op);
    if (op.on_side_stream) side_operands_ = accesses(op).reads;
    if (const auto blocks = l_.layout.blocks(conv);
        blocks && blocks->original.size % SpaceToDepth::kBlock != 0) {
      join_side_stream();
      l_.emit(ClearPaddedTaps{*blocks, op.dw});
    }
  }

  void lower_data_gradient(Value conv, TensorId dy) {
    const Value input = l_.network[conv].input;
    ConvDataGradient op{l_.conv_shape(conv), dy, l_.parameter(conv, Role::kWeight), kNone};
    Shape dx_shape = l_.shape(input);
    int stride = 1;
    const Stage& stage = *l_.values[input].stage;
    const bool is_fused = l_.has_fused_gradient(stage);
    if (l_.is_strided_shortcut(conv) && !is_fused) {
      // Its gradient is mostly zeros, so only the rest is made.
      stride = std::exchange(op.shape.window.stride, 1);
      op.shape.input = dx_shape = Window{.stride = stride}.output(dx_shape);
    }
    op.dx = l_.activation(dx_shape);
    if (is_fused && l_.network.readers(input).front() == conv) {
      op.epilogue = epilogue_for(stage);
      l_.note_fused(conv, Form::kEpilogue);
    }
    l_.emit(op);
    give(input, {op.dx, stride});
  }

  ReluNormEpilogue epilogue_for(const Stage& stage) {
    ReluNormEpilogue epilogue;
    for (const StageTerm& term : stage.terms) {
      if (l_.is_norm(term.affine)) {
        epilogue.norms.push_back(norm_with_gradients(term.affine));
      } else {
        epilogue.shortcut = l_.values[term.x].tensor;
      }
    }
    if (stage.terms.size() == 2) epilogue.addend = take_whole(stage.output);
    return epilogue;
  }

  void lower_activation(const Stage& stage) {
    const bool is_gathered = l_.has_fused_gradient(stage);
    ActivationBackward gather;
    std::vector<Value> direct;  // The terms whose gradient is g itself.
    for (const StageTerm& term : stage.terms) {
      if (l_.is_norm(term.affine)) {
        gather.norms.push_back(norm_with_gradients(term.affine));
        continue;
      }
      direct.push_back(term.x);
      if (term.affine != kNoValue) gather.d_bias = finish(term.affine, Role::kBias);
    }

    bool is_shared = std::ranges::any_of(shares_[stage.output], &Share::is_shared);
    Upstream up = take(stage.output);
    up.shape = l_.shape(stage.terms[0].x);
    (stage.pool ? up.argmax : up.mask) = l_.values[stage.output].route;
    if (stage.pool) up.pool = l_.network[stage.output].window;
    gather.upstream = up;
    const bool is_stored = up.dy2 == kNone && up.mask == kNone && up.argmax == kNone;
    // Storing g pays once it spares the second pass a second share.
    if (!is_stored && (!direct.empty() || (up.dy2 != kNone && !stage.pool))) {
      gather.g = in_place_ && !is_shared && !stage.pool ? up.dy : l_.activation(up.shape);
      up = {.shape = up.shape, .dy = gather.g};
      is_shared = false;
    }
    if (!is_gathered && !accesses(gather).writes.empty()) l_.emit(gather);

    lower_norm_gradients(stage, up);
    for (const Value x : direct)
      give(x, {.tensor = up.dy, .is_shared = is_shared || direct.size() > 1});
  }

  void lower_norm_gradients(const Stage& stage, const Upstream& up) {
    NormGradient apply{up};
    for (const StageTerm& term : stage.terms) {
      if (!l_.is_norm(term.affine)) continue;
      Norm& norm = apply.norms.emplace_back(l_.values[term.affine].norm);
      norm.dx = in_place_ && l_.has_one_reader(term.x) ? norm.x : l_.activation(up.shape);
      give(term.x, {norm.dx});
    }
    if (!apply.norms.empty()) l_.emit(apply);
  }

  const Norm& norm_with_gradients(Value layer) {
    Norm& norm = l_.values[layer].norm;
    if (norm.d_gamma == kNone) {
      norm.d_gamma = finish(layer, Role::kWeight);
      norm.d_beta = finish(layer, Role::kBias);
      norm.dx_of_g = l_.by_channel(layer);
      norm.dx_of_x = l_.by_channel(layer);
      norm.dx_constant = l_.by_channel(layer);
    }
    return norm;
  }

  void give(Value value, const Share& share) {
    if (shares_[value].size() == 2) {
      const TensorId merged = take_whole(value);
      shares_[value].push_back({merged});
    }
    shares_[value].push_back(share);
  }

  Upstream take(Value value) {
    // The last share to arrive is never a strided one.
    const std::vector<Share> shares = std::exchange(shares_[value], {});
    Upstream up{.shape = l_.shape(value), .dy = shares.back().tensor};
    if (shares.size() == 2) {
      up.dy2 = shares.front().tensor;
      up.dy2_stride = shares.front().stride;
    }
    return up;
  }

  TensorId take_whole(Value value) {
    const Upstream up = take(value);
    if (up.dy2 == kNone) return up.dy;
    const TensorId sum = l_.activation(up.shape);
    l_.emit(ActivationBackward{.upstream = up, .g = sum});
    return sum;
  }

  // The tensor for a gradient that the current stage writes.
  TensorId finish(Value layer, Role role) {
    unfinished_.erase(l_.layout.find(layer, role).offset);
    return l_.gradient(layer, role);
  }

  void join_side_stream() {
    if (!side_operands_.empty()) l_.emit(JoinSideStream{std::exchange(side_operands_, {})});
  }

  void close_finished_buckets() {
    const std::vector<BucketRange>& ranges = l_.layout.buckets();
    const std::vector<Bucket>& closed = l_.program.buckets;
    while (closed.size() < ranges.size() &&
           (unfinished_.empty() || *unfinished_.begin() >= ranges[closed.size()].end)) {
      join_side_stream();
      lower_bucket(l_);
    }
  }

  Lowering& l_;
  std::vector<std::vector<Share>> shares_;
  std::set<int64_t> unfinished_;  // Offsets of the parameters still without a gradient.
  std::vector<TensorId> side_operands_;
  bool in_place_;  // Not while the side stream may still be reading what would be overwritten.
};

}  // namespace

void lower_backward(Lowering& lowering, TensorId d_logits) { Backward(lowering).run(d_logits); }

}  // namespace trainbench
