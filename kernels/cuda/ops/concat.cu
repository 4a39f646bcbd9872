// Copying channels: by groups where they are whole, and otherwise one by one.
#include "kernels/cuda/device/tiling.cuh"

namespace trainbench::cuda {
namespace {

// Widths and counts are in the kernel's unit: a channel group, or one channel.
struct CopyArgs {
  const void* x;  // These three point at the first channel that is copied.
  const void* addend;
  void* y;
  int x_width;
  int y_width;
  int count;
  Divisor padded_count;
  int items;
};

constexpr int kCopyBatch = 2;

template <typename T, bool kHasAddend>
__global__ void __launch_bounds__(kThreads) copy_groups_kernel(CopyArgs args) {
  struct Terms {
    Stored<T> x, addend;
  };
  const auto place = [&](int item, int width) {
    return item + (args.padded_count.quotient(item) * (width - args.count));
  };
  in_flat_batches<kCopyBatch>(
      args.items,
      [&](int item) {
        const int at = place(item, args.x_width);
        return Terms{fetch<T>(args.x, at), kHasAddend ? fetch<T>(args.addend, at) : Stored<T>{}};
      },
      [&](int item, const Terms& terms) {
        const Group x = unpack(terms.x);
        const Group addend = unpack(terms.addend);
        store<T>(kHasAddend ? each([&](int i) { return x.lane[i] + addend.lane[i]; }) : x, args.y,
                 place(item, args.y_width));
      });
}

template <typename T>
__global__ void __launch_bounds__(kThreads) copy_channels_kernel(CopyArgs args) {
  if (first_item() >= static_cast<unsigned>(args.items)) return;
  const auto item = static_cast<int>(first_item());
  const int pixel = args.padded_count.quotient(item);
  const int c = item - (pixel * args.padded_count.value);
  const auto element = [&](const void* base) {
    return base == nullptr || c >= args.count
               ? 0
               : static_cast<float>(static_cast<const T*>(base)[(pixel * args.x_width) + c]);
  };
  static_cast<T*>(args.y)[(pixel * args.y_width) + c] =
      static_cast<T>(element(args.x) + element(args.addend));
}

}  // namespace

Launch bind(const Context& context, const CopyChannels& op) {
  const Binding& b = context.b;
  const Queue& queue = context.queue;
  const bool has_whole_groups = (op.from | op.to | op.count) % kChannelGroup == 0;
  const auto units = [&](int64_t channels) {
    return static_cast<int>(has_whole_groups ? channels / kChannelGroup : channels);
  };
  return with_type(queue.type, [&](auto is) {
    using T = TypeOf<decltype(is)>;
    const CopyArgs args{b.at<T>(op.x) + op.from,
                        op.addend == kNone ? nullptr : b.at<T>(op.addend) + op.from,
                        b.at<T>(op.y) + op.to,
                        units(b.shape(op.x).c),
                        units(b.shape(op.y).c),
                        units(op.count),
                        Divisor(units(op.padded_count())),
                        units(b.shape(op.y).pixels() * op.padded_count())};
    if (!has_whole_groups)
      return bound(queue, copy_channels_kernel<T>, grid_of(args.items), 0, args);
    return bound(queue,
                 op.addend == kNone ? copy_groups_kernel<T, false> : copy_groups_kernel<T, true>,
                 flat_grid(queue, divide_up(args.items, kCopyBatch)), 0, args);
  });
}

}  // namespace trainbench::cuda
