// Turns staged pixels into the network's input, and keeps the stem's filter true to their layout.
#include "kernels/cuda/device/device.cuh"

// NOLINTBEGIN(modernize-avoid-c-arrays): device code cannot call std::array's members.
namespace trainbench::cuda {
namespace {

struct ImageArgs {
  const void* pixels;
  void* y;
  int64_t rows;
  int source_width;
  int width;
  int colours;
  float scale[4];
  float shift[4];
};

// Indexing a kernel's argument by a variable would copy it to local memory.
__device__ float pick(const float* four, int index) {
  const float low = index == 0 ? four[0] : four[1];
  const float high = index == 2 ? four[2] : four[3];
  return index < 2 ? low : high;
}

template <typename T, typename Source>
__global__ void __launch_bounds__(kThreads) convert_images_kernel(ImageArgs args) {
  const unsigned groups = args.width / kChannelGroup;
  for (unsigned item = first_item(); item < args.rows * groups; item += item_step()) {
    const Source* row =
        static_cast<const Source*>(args.pixels) + (item / groups * args.source_width);
    const int first = static_cast<int>(item % groups) * kChannelGroup;
    const Group x = each([&](int i) {
      return static_cast<float>(row[first + i < args.source_width ? first + i : 0]);
    });
    const Group y = each([&](int i) {
      if (first + i >= args.source_width) return 0.0F;
      const int colour = (first + i) % args.colours;
      return fmaf(x.lane[i], pick(args.scale, colour), pick(args.shift, colour));
    });
    store<T>(y, args.y, item);
  }
}

// A channel group is one row of a block: two neighbouring pixels.
constexpr int kBlock = SpaceToDepth::kBlock;
constexpr int kColours = SpaceToDepth::kColours;
static_assert(kBlock * kColours == kChannelGroup);

template <typename T, typename Source>
__global__ void __launch_bounds__(kThreads)
    image_blocks_kernel(ImageArgs images, Shape source, Shape shape, int pad) {
  for (unsigned item = first_item(); item < images.rows * kBlock; item += item_step()) {
    const Pixel block = locate(shape, static_cast<int>(item / kBlock));
    const int h = (block.h * kBlock) + static_cast<int>(item % kBlock) - pad;
    const int left = (block.w * kBlock) - pad;
    const auto is_real = [&](int i) {
      const int w = left + (i / kColours);
      return h >= 0 && h < source.h && w >= 0 && w < source.w && i % kColours < images.colours;
    };
    // Padding reads the first pixel, so that no branch keeps the loads from going out together.
    const int64_t first = int64_t{pixel_at(source, block.n, h, left)} * images.colours;
    const Group x = each([&](int i) {
      const int offset = (i / kColours * images.colours) + (i % kColours);
      return static_cast<float>(
          static_cast<const Source*>(images.pixels)[is_real(i) ? first + offset : 0]);
    });
    if (!end_requests()) break;
    const Group y = each([&](int i) {
      return is_real(i) ? fmaf(x.lane[i], images.scale[i % kColours], images.shift[i % kColours])
                        : 0;
    });
    store<T>(y, images.y, item);
  }
}

template <typename T>
__global__ void __launch_bounds__(kThreads)
    clear_padded_taps_kernel(void* dw, unsigned groups, unsigned blocks_across, unsigned size) {
  const unsigned item = first_item();
  if (item >= groups) return;
  const unsigned block = item / kBlock;
  const unsigned row = (block / blocks_across % blocks_across * kBlock) + (item % kBlock);
  const unsigned left = block % blocks_across * kBlock;
  const Group all = load<T>(dw, item);
  store<T>(
      each([&](int i) { return row < size && left + (i / kColours) < size ? all.lane[i] : 0; }), dw,
      item);
}

}  // namespace

Launch bind(const Context& context, const ConvertImages& op) {
  const Binding& b = context.b;
  const Queue& queue = context.queue;
  const Shape x = b.shape(op.pixels);
  const Shape y = b.shape(op.y);
  ImageArgs args{b.at(op.pixels),       b.at(op.y), y.pixels(), static_cast<int>(x.c),
                 static_cast<int>(y.c), op.colours};
  std::copy_n(op.scale.data(), op.scale.size(), args.scale);
  std::copy_n(op.shift.data(), op.shift.size(), args.shift);
  const bool has_bytes = b.type(op.pixels) == DataType::kU8;
  return with_type(queue.type, [&](auto is) {
    using T = TypeOf<decltype(is)>;
    if (!op.blocks)
      return bound(queue,
                   has_bytes ? convert_images_kernel<T, uint8_t> : convert_images_kernel<T, float>,
                   flat_grid(queue, y.elements() / kChannelGroup), 0, args);
    return bound(queue, has_bytes ? image_blocks_kernel<T, uint8_t> : image_blocks_kernel<T, float>,
                 flat_grid(queue, y.pixels() * kBlock), 0, args, x, y, op.blocks->original.pad);
  });
}

Launch bind(const Context& context, const ClearPaddedTaps& op) {
  const Binding& b = context.b;
  const Queue& queue = context.queue;
  const int64_t groups = b.shape(op.dw).elements() / kChannelGroup;
  return with_type(queue.type, [&](auto is) {
    using T = TypeOf<decltype(is)>;
    return bound(queue, clear_padded_taps_kernel<T>, grid_of(groups), 0, b.at(op.dw), groups,
                 op.blocks.window().size, op.blocks.original.size);
  });
}

}  // namespace trainbench::cuda
// NOLINTEND(modernize-avoid-c-arrays)
