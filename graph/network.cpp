#include "graph/network.h"

#include "base/error.h"

namespace trainbench {

Network::Network(const Shape& image) { append({.kind = LayerKind::kInput, .shape = image}); }

Value Network::conv(const std::string& name, Value x, int64_t channels, Window window) {
  const Shape shape = ConvShape{layers_.at(x).shape, channels, window}.output();
  return append(
      {.kind = LayerKind::kConv, .shape = shape, .input = x, .name = name, .window = window});
}

Value Network::conv_with_bias(const std::string& name, Value x, int64_t channels, Window window) {
  return same_shape(LayerKind::kBias, conv(name, x, channels, window), name);
}

Value Network::dense(const std::string& name, Value x, int64_t channels) {
  x = append({.kind = LayerKind::kDense, .shape = {.c = channels}, .input = x, .name = name});
  return same_shape(LayerKind::kBias, x, name);
}

Value Network::batch_norm(const std::string& name, Value x) {
  return same_shape(LayerKind::kBatchNorm, x, name);
}

Value Network::relu(Value x) { return same_shape(LayerKind::kRelu, x); }

Value Network::add(Value x, Value other) {
  return append(
      {.kind = LayerKind::kAdd, .shape = layers_.at(x).shape, .input = x, .other = other});
}

Value Network::max_pool(Value x, Window window) {
  const Shape shape = window.output(layers_.at(x).shape);
  return append({.kind = LayerKind::kMaxPool, .shape = shape, .input = x, .window = window});
}

Value Network::average_pool(Value x) {
  return append(
      {.kind = LayerKind::kAveragePool, .shape = {.c = layers_.at(x).shape.c}, .input = x});
}

Value Network::dropout(Value x, float rate) {
  return append(
      {.kind = LayerKind::kDropout, .shape = layers_.at(x).shape, .input = x, .rate = rate});
}

std::vector<Value> Network::readers(Value value) const {
  std::vector<Value> found;
  for (Value reader = value + 1; reader < size(); ++reader) {
    if (layers_[reader].input == value) found.push_back(reader);
    if (layers_[reader].other == value) found.push_back(reader);
  }
  return found;
}

Network Network::with_norms_folded() const {
  Network folded = *this;
  for (Layer& layer : folded.layers_) {
    if (layer.kind == LayerKind::kBatchNorm && layers_[layer.input].kind == LayerKind::kConv &&
        readers(layer.input).size() == 1) {
      layer.kind = LayerKind::kBias;
    }
  }
  return folded;
}

Value Network::append(Layer layer) {
  if (layer.shape.h < 1 || layer.shape.w < 1) {
    throw InputError("images of {}x{} pixels are too small for this model; raise --image-size",
                     layers_.at(kImages).shape.h, layers_.at(kImages).shape.w);
  }
  layers_.push_back(std::move(layer));
  return logits();
}

Value Network::same_shape(LayerKind kind, Value x, const std::string& name) {
  return append({.kind = kind, .shape = layers_.at(x).shape, .input = x, .name = name});
}

}  // namespace trainbench
