#include "graph/compiler/fusion/forms.h"

#include "graph/layers/activation.h"

namespace trainbench {
namespace {

// Such as "layer1.0.conv2 prologue".
std::string form_name(const Node& conv, Form form) {
  constexpr std::array kNames = {"sums", "prologue", "residual_prologue", "epilogue"};
  return conv.name + " " + kNames.at(static_cast<size_t>(form));
}

bool only_feeds_norm(const Network& net, Value value) {
  if (!net.has_one_reader(value)) return false;
  const Node& reader = net[net.readers(value).front()];
  const auto* activation = net.as<ActivationLayer>(reader.value);
  return activation != nullptr && activation->is_norm(reader.inputs.front() == value ? 0 : 1);
}

// Whether the value is relu(norm(x) + ...), with this many terms and as many readers.
bool is_relu_of_norm(const Network& net, Value value, size_t terms) {
  const auto* activation = net.as<ActivationLayer>(value);
  return activation != nullptr && activation->relu && !activation->pool &&
         activation->terms.size() == terms && activation->is_norm(0) &&
         net.readers(value).size() == terms;
}

// Whether a convolution that reads the activation first could take its gradient.
bool suits_epilogue(const Lowering& l, Value value) {
  return (is_relu_of_norm(l.network, value, 1) || is_relu_of_norm(l.network, value, 2)) &&
         may_fuse(l, l.network.readers(value).front(), Form::kEpilogue);
}

}  // namespace

bool may_fuse(const Lowering& l, Value layer, Form form) {
  const Fusion level = form == Form::kSums ? Fusion::kSums : Fusion::kFull;
  if (!l.options.training || l.options.schedule.fusion < level || !conv_window(l.network, layer))
    return false;
  constexpr int64_t kChannelMultiple = 32;
  const Value x = l.network[layer].inputs.front();
  return only_feeds_norm(l.network, layer) && l.shape(layer).c % kChannelMultiple == 0 &&
         (l.shape(x).c % kChannelMultiple == 0 ||
          space_to_depth(l.network, x, l.layout.options())) &&
         !l.options.schedule.fallbacks.contains(form_name(l.network[layer], form));
}

void note_fused(Lowering& l, Value conv, Form form) {
  l.program.fused_forms.push_back({l.program.ops.size(), form_name(l.network[conv], form)});
}

bool is_strided_shortcut(const Lowering& l, Value layer) {
  const std::optional<Window> window = conv_window(l.network, layer);
  if (!window || window->size != 1 || window->stride == 1 || window->pad != 0) return false;
  const std::vector<Value> readers = l.network.readers(l.network[layer].inputs.front());
  return readers.size() == 2 && readers.back() == layer;
}

bool only_feeds_conv(const Lowering& l, Value value) {
  return is_relu_of_norm(l.network, value, 1) &&
         conv_window(l.network, l.network.readers(value).front());
}

bool is_prologue(const Lowering& l, Value value) {
  // A prologue leaves no mask, and only an epilogue can do without one.
  if (!suits_epilogue(l, value)) return false;
  const Value conv = l.network.readers(value).front();
  if (!may_fuse(l, conv, Form::kSums)) return false;  // Hopper has no prologue without them.
  if (l.network[value].inputs.size() == 1) return may_fuse(l, conv, Form::kPrologue);
  // The sum has a second reader, so each of its pixels must be loaded, and stored, just once.
  const Window window = conv_window(l.network, conv).value_or(Window{});
  return window.size == 1 && window.stride == 1 && window.pad == 0 &&
         may_fuse(l, conv, Form::kResidualPrologue);
}

bool has_fused_gradient(const Lowering& l, Value value) {
  // An epilogue needs a strided shortcut's gradient whole, zeros and all. That pays only if the
  // forward pass gains too.
  return is_prologue(l, value) ||
         (suits_epilogue(l, value) && !is_strided_shortcut(l, l.network.readers(value).back()));
}

}  // namespace trainbench
