// Lowers stages to the ops of the forward pass.
#include <utility>

#include "graph/compiler/lowering.h"

namespace trainbench {
namespace {

void lower_images(Lowering& l) {
  const Shape image = l.network[Network::kImages].shape;
  const Shape shape = l.shape(Network::kImages);
  const PixelFormat& format = l.options.pixels;
  Program& program = l.program;
  program.labels = program.add({{.n = shape.n}, DataType::kI32, Region::kInput, kTensorAlignment});
  const int64_t labels_end = kTensorAlignment + program.tensors.back().bytes();
  const std::optional<SpaceToDepth> blocks = l.layout.blocks(ParameterLayout::kStem);
  const Shape rows = blocks ? image : shape;
  program.pixels = program.add({{shape.n, rows.h, rows.w, image.elements() / (rows.h * rows.w)},
                                format.type,
                                Region::kInput,
                                round_up(labels_end, kTensorAlignment)});
  const TensorId y = l.values[Network::kImages].tensor = l.activation(shape);
  l.emit(ConvertImages{program.pixels, y, static_cast<int>(image.c), format.scale, format.shift,
                       blocks});
}

void lower_conv(Lowering& l, Value value) {
  Lowered& x = l.values[l.network[value].input];
  Lowered& y = l.values[value];
  y.tensor = l.activation(l.shape(value));
  Conv op{l.conv_shape(value), x.tensor, l.parameter(value, Role::kWeight), y.tensor, x.prologue};
  if (l.may_fuse(value, Form::kSums)) {
    l.note_fused(value, Form::kSums);
    op.sum = y.sum = l.by_channel(value);
    op.square_sum = y.square_sum = l.by_channel(value);
  }
  if (x.prologue.scale != kNone) l.note_fused(value, Form::kPrologue);
  if (const std::optional<Activate> sum = std::exchange(x.deferred, std::nullopt)) {
    l.note_fused(value, Form::kResidualPrologue);
    op.x = sum->first.x;
    op.prologue = sum->first.affine;
    op.shortcut = sum->second;
    op.activation = sum->y;
  }
  l.emit(op);
}

Term lower_term(Lowering& l, const StageTerm& term, DataType affine_type = DataType::kF32) {
  const Lowered& x = l.values[term.x];
  const Value layer = term.affine;
  if (layer == kNoValue) return {x.tensor};
  const TensorId beta = l.parameter(layer, Role::kBias);
  if (!l.is_norm(layer)) return {x.tensor, {.shift = beta}};

  const TensorId gamma = l.parameter(layer, Role::kWeight);
  const TensorId running_mean = l.parameter(layer, Role::kRunningMean);
  const TensorId running_var = l.parameter(layer, Role::kRunningVar);
  const Affine affine{l.by_channel(layer, affine_type), l.by_channel(layer, affine_type)};
  if (l.options.training) {
    Norm& norm = l.values[layer].norm;
    norm = {x.tensor, gamma, beta, l.by_channel(layer), l.by_channel(layer)};
    l.emit(NormFromBatch{norm, running_mean, running_var, affine, x.sum, x.square_sum});
  } else {
    l.emit(NormFromRunning{gamma, beta, running_mean, running_var, affine});
  }
  return {x.tensor, affine};
}

// Whether no other layer reads the value's tensor. In evaluation, a dropout's is its input's.
bool is_last_use(const Lowering& l, Value value) {
  const Layer& layer = l.network[value];
  const bool is_alias = layer.kind == LayerKind::kDropout && !l.options.training;
  return l.has_one_reader(value) && (!is_alias || is_last_use(l, layer.input));
}

void lower_activation(Lowering& l, const Stage& stage) {
  Lowered& y = l.values[stage.output];
  const Shape shape = l.shape(stage.output);
  const bool training = l.options.training;
  if (l.is_prologue(stage)) {
    const Term term = lower_term(l, stage.terms[0], l.options.type);
    if (stage.terms.size() == 1) {
      y.tensor = term.x;
      y.prologue = term.affine;
    } else {
      y.tensor = l.activation(shape);
      y.deferred = {term, lower_term(l, stage.terms[1], l.options.type), true, y.tensor};
    }
    return;
  }
  const Term first = lower_term(l, stage.terms[0]);
  if (stage.pool) {
    y.tensor = l.activation(shape);
    if (training) y.route = l.program.add({shape, DataType::kU8});
    l.emit(ActivatePool{first, stage.relu, l.network[stage.output].window, y.tensor, y.route});
    return;
  }
  // Writing over the input saves a CPU from fetching the output's cache lines.
  const bool in_place =
      is_last_use(l, stage.terms[0].x) &&
      (!training || (stage.terms[0].affine != kNoValue && !l.is_norm(stage.terms[0].affine)));
  y.tensor = in_place ? first.x : l.activation(shape);
  Activate op{first, stage.terms.size() > 1 ? lower_term(l, stage.terms[1]) : Term{}, stage.relu,
              y.tensor};
  if (training && l.options.schedule.recompute && l.only_feeds_conv(stage)) {
    y.recompute = op;
  } else if (training && stage.relu && !l.has_fused_gradient(stage)) {
    op.mask = y.route = l.mask(shape);
  }
  l.emit(op);
}

void lower_stage(Lowering& l, const Stage& stage) {
  const Layer& layer = l.network[stage.output];
  Lowered& y = l.values[stage.output];
  y.stage = &stage;
  if (!stage.terms.empty()) {
    lower_activation(l, stage);
  } else if (layer.kind == LayerKind::kInput) {
    lower_images(l);
  } else if (layer.kind == LayerKind::kAveragePool) {
    y.tensor = l.activation(l.shape(stage.output));
    l.emit(AveragePool{l.values[layer.input].tensor, y.tensor});
  } else if (layer.kind != LayerKind::kDropout) {
    lower_conv(l, stage.output);
  } else if (l.options.training) {
    y.tensor = l.activation(l.shape(stage.output));
    l.emit(Dropout{l.values[layer.input].tensor, y.tensor, l.program.controls, layer.rate,
                   static_cast<uint32_t>(stage.output)});
  } else {
    y.tensor = l.values[layer.input].tensor;
  }
}

}  // namespace

TensorId lower_forward(Lowering& lowering) {
  for (const Stage& stage : lowering.stages) lower_stage(lowering, stage);
  const Value logits = lowering.network.logits();
  Program& program = lowering.program;
  program.logits = lowering.values[logits].tensor;
  const TensorId d_logits =
      lowering.options.training ? lowering.activation(lowering.shape(logits)) : kNone;
  lowering.emit(Loss{program.logits, program.labels, lowering.program.controls,
                     lowering.program.state, static_cast<int>(lowering.network[logits].shape.c),
                     d_logits, lowering.options.training ? lowering.options.label_smoothing : 0});
  return d_logits;
}

}  // namespace trainbench
