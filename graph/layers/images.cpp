// The input of an image model.
#include <algorithm>

#include "graph/compiler/forward.h"
#include "graph/layers/layers.h"

namespace trainbench {
namespace {

struct ImagesLayer final : Layer {
  explicit ImagesLayer(const PixelFormat& pixels) : format(pixels) {}

  PixelFormat format;

  // Padding a few colours to a whole group would multiply the first layer's work, so they are
  // padded no more than their readers need.
  [[nodiscard]] Shape stored_shape(const Network& net, const Node& node,
                                   const LayoutOptions& options) const override {
    Shape shape = node.shape;
    if (const auto blocks = space_to_depth(net, node.value, options)) return blocks->input(shape);
    const std::vector<Value> readers = net.readers(node.value);
    if (std::ranges::all_of(readers, [&](Value y) { return is_dense(net, y); }))
      return {.c = round_up(shape.elements(), kChannelGroup)};
    if (options.pad_images ||
        !std::ranges::all_of(readers, [&](Value y) { return conv_window(net, y).has_value(); }))
      return Layer::stored_shape(net, node, options);
    if (options.pair_image_channels) shape.c = round_up(shape.c, 2);
    return shape;
  }

  void forward(Forward& f, const Node& node) const override {
    const auto blocks = space_to_depth(f.network, node.value, f.layout.options());
    const Shape rows = blocks ? node.shape : f.shape(node.value);
    const Shape staged{f.options.batch, rows.h, rows.w, node.shape.elements() / (rows.h * rows.w)};
    f.emit(ConvertImages{f.staged("pixels", staged, format.type), f.output(node),
                         static_cast<int>(node.shape.c), format.scale, format.shift, blocks});
  }
  void backward(Backward& /*b*/, const Node& /*node*/) const override {}
};

}  // namespace

Value images(Network& net, const Shape& image, const PixelFormat& format) {
  return net.append({std::make_shared<ImagesLayer>(format), {}, image});
}

std::optional<SpaceToDepth> space_to_depth(const Network& net, Value value,
                                           const LayoutOptions& options) {
  if (!options.pad_images || net.as<ImagesLayer>(value) == nullptr || !net.has_one_reader(value) ||
      net[value].shape.c > SpaceToDepth::kColours)
    return std::nullopt;
  const std::optional<Window> stem = conv_window(net, net.readers(value).front());
  if (!stem || stem->stride != SpaceToDepth::kBlock) return std::nullopt;
  return SpaceToDepth{*stem};
}

}  // namespace trainbench
