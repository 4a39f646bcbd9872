#include "graph/compiler/lowering.h"

namespace trainbench {

Shape Lowering::shape(Value value) const {
  Shape result = layout.stored_shape(value);
  result.n = options.batch;
  return result;
}

ConvShape Lowering::conv_shape(Value conv) const {
  const Layer& layer = network[conv];
  Shape input = shape(layer.input);
  if (layer.kind == LayerKind::kDense) input = {.n = input.n, .c = input.h * input.w * input.c};
  const std::optional<SpaceToDepth> blocks = layout.blocks(conv);
  return {input, shape(conv).c, blocks ? blocks->window() : layer.window};
}

bool Lowering::is_norm(Value layer) const {
  return layer != kNoValue && network[layer].kind == LayerKind::kBatchNorm;
}

bool Lowering::has_one_reader(Value value) const { return network.readers(value).size() == 1; }

bool Lowering::may_fuse(Value layer, Form form) const {
  const Fusion level = form == Form::kSums ? Fusion::kSums : Fusion::kFull;
  constexpr int64_t kChannelMultiple = 32;
  return options.training && options.schedule.fusion >= level &&
         network[layer].kind == LayerKind::kConv && has_one_reader(layer) &&
         is_norm(network.readers(layer).front()) && shape(layer).c % kChannelMultiple == 0 &&
         (shape(network[layer].input).c % kChannelMultiple == 0 || layout.blocks(layer)) &&
         !options.schedule.fallbacks.contains(name(network[layer], form));
}

bool Lowering::only_feeds_conv(const Stage& stage) const {
  return stage.relu && !stage.pool && stage.terms.size() == 1 && is_norm(stage.terms[0].affine) &&
         has_one_reader(stage.output) &&
         network[network.readers(stage.output).front()].kind == LayerKind::kConv;
}

bool Lowering::is_strided_shortcut(Value layer) const {
  const Window& window = network[layer].window;
  const std::vector<Value> readers = network.readers(network[layer].input);
  return network[layer].kind == LayerKind::kConv && window.size == 1 && window.stride > 1 &&
         window.pad == 0 && readers.size() == 2 && readers.back() == layer;
}

bool Lowering::suits_epilogue(const Stage& stage) const {
  const std::vector<Value> readers = network.readers(stage.output);
  if (readers.empty() || !may_fuse(readers.front(), Form::kEpilogue)) return false;
  const bool joins_blocks = stage.relu && stage.terms.size() == 2 &&
                            is_norm(stage.terms[0].affine) && readers.size() == 2;
  return joins_blocks || only_feeds_conv(stage);
}

bool Lowering::is_prologue(const Stage& stage) const {
  // A prologue leaves no mask, and only an epilogue can do without one.
  if (!suits_epilogue(stage)) return false;
  const Value conv = network.readers(stage.output).front();
  if (!may_fuse(conv, Form::kSums)) return false;  // Hopper has no prologue without them.
  if (stage.terms.size() == 1) return may_fuse(conv, Form::kPrologue);
  // The sum has a second reader, so each of its pixels must be loaded, and stored, just once.
  const Window& window = network[conv].window;
  return window.size == 1 && window.stride == 1 && window.pad == 0 &&
         may_fuse(conv, Form::kResidualPrologue);
}

bool Lowering::has_fused_gradient(const Stage& stage) const {
  // An epilogue needs a strided shortcut's gradient whole, zeros and all. That pays only if the
  // forward pass gains too.
  return is_prologue(stage) ||
         (suits_epilogue(stage) && !is_strided_shortcut(network.readers(stage.output).back()));
}

void Lowering::note_fused(Value conv, Form form) {
  program.fused_forms.push_back({program.ops.size(), name(network[conv], form)});
}

TensorId Lowering::activation(const Shape& shape) { return program.add({shape, options.type}); }

TensorId Lowering::mask(const Shape& shape) {
  return program.add({{shape.n, shape.h, shape.w, shape.c / kChannelGroup}, DataType::kU8});
}

TensorId Lowering::by_channel(Value value, DataType type) {
  return program.add({{.c = shape(value).c}, type});
}

TensorId Lowering::range(Region region, int64_t begin, int64_t end) {
  const bool narrow = region == Region::kWeights16Bit || region == Region::kGradients16Bit;
  const DataType type = narrow ? options.type : DataType::kF32;
  return program.add({{.c = end - begin}, type, region, begin * size_of(type)});
}

TensorId Lowering::parameter(Value layer, Role role) {
  const Parameter& p = layout.find(layer, role);
  Region region = p.is_trained() ? Region::kWeights : Region::kStatistics;
  if (p.is_matrix() && is_16bit()) region = Region::kWeights16Bit;
  return range(region, p.offset, p.offset + p.stored.elements());
}

TensorId Lowering::gradient(Value layer, Role role) {
  const Parameter& p = layout.find(layer, role);
  return range(p.is_matrix() && is_16bit() ? Region::kGradients16Bit : Region::kGradients, p.offset,
               p.offset + p.stored.elements());
}

}  // namespace trainbench
