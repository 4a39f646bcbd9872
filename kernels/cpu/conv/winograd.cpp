// 3x3 convolutions by Winograd's F(4x4, 3x3), a cache-sized block of tiles at a time.
#include "kernels/cpu/conv/panels.h"
#include "kernels/cpu/conv/transforms.h"
#include "kernels/cpu/conv/weight_gradient.h"

namespace trainbench::cpu {
namespace {

// Pairs of an input and an output channel whose transformed weights fit a core's share of a cache.
constexpr int64_t kChannelPairsInL2 = 64 * 64;
constexpr int64_t kChannelPairsInL3 = 128 * 128;
// Tiles that are transformed and multiplied together: few enough that their planes stay in a
// second-level cache, unless each block has to fetch the weights from memory.
constexpr int64_t kBlockTiles = 4 * kTileRows;
constexpr int64_t kMostBlockTiles = 11 * kTileRows;
constexpr int64_t kFilterRows = 32;
// The weight gradient's blocks.
constexpr int64_t kBlockChannels = 128;
constexpr int64_t kChunkTiles = 48;

Shape grid_of(const Shape& outputs) {
  return {outputs.n, divide_up(outputs.h, kTileOutputs), divide_up(outputs.w, kTileOutputs)};
}

// The sizes of a set of planes. Their strides keep the 36 of one tile in different cache sets.
struct PlaneLayout {
  int64_t row_stride;
  int64_t plane_stride;

  PlaneLayout(int64_t rows, int64_t stride)
      : row_stride(stride), plane_stride(spread_stride(rows * stride)) {}
  [[nodiscard]] int64_t floats() const { return kPlanes * plane_stride; }
  [[nodiscard]] Planes at(float* data) const { return {data, row_stride, plane_stride}; }
};

// Prefetches the pixels of tiles that are `size` wide.
void look_at(const Tiles& tiles, int64_t size, Lookahead& ahead) {
  if (tiles.tiles.size() <= 0) return;
  const Shape& shape = tiles.shape;
  Cursor at(tiles.grid, tiles.tiles.begin);
  // Neighbours overlap, so each tile stands for its last rows and columns.
  const auto own = [&](int64_t index, int64_t limit) {
    const int64_t end = (index * kTileOutputs) - tiles.pad + size;
    return Range{index == 0 ? 0 : end - kTileOutputs, std::min(end, limit)};
  };
  for (int64_t tile = 0; tile < tiles.tiles.size(); ++tile, at.advance(tiles.grid)) {
    const Range rows = own(at.h, shape.h);
    const Range columns = own(at.w, shape.w);
    for (int64_t h = rows.begin; h < rows.end; ++h) {
      const float* first =
          tiles.data + row_of(shape, at.n, h, columns.begin) + tiles.channels.begin;
      if (tiles.channels.size() == shape.c) {
        ahead.add(first, columns.size() * shape.c * size_of(DataType::kF32));
        continue;
      }
      for (int64_t w = 0; w < columns.size(); ++w)
        ahead.add(first + (w * shape.c), tiles.channels.size() * size_of(DataType::kF32));
    }
  }
}

// The data gradient is the forward pass of dy, with the weights turned half round.
class WinogradConv {
 public:
  WinogradConv(const ConvCall& call, Workers& workers)
      : is_forward_(call.pass == ConvPass::kForward),
        workers_(workers),
        source_(source_of(call)),
        destination_(destination_of(call)),
        panels_(call),
        weights_(call, workers, panels_.count() * filters_.floats() * size_of(DataType::kF32),
                 workers.threads() * thread_floats_ * size_of(DataType::kF32)) {
    const int64_t tiles = source_.grid.pixels();
    const int64_t threads = workers.threads();
    // Sharing out panels repeats the inputs' transform, but smaller blocks would cost more.
    const int64_t fewest_blocks = divide_up(tiles, block_tiles_);
    const auto groups = cut(panels_.count(), divide_up(2 * threads, fewest_blocks), 1);
    const int64_t blocks = std::max(fewest_blocks, divide_up(threads, std::ssize(groups)));
    for (const Range panels : groups) {
      for (const Range block : cut(tiles, blocks, kTileRows)) tasks_.push_back({block, panels});
    }
  }

  void operator()() const {
    if (weights_.take_turn_to_fill()) {
      const int64_t pieces = divide_up(source_.shape.c, kFilterRows);
      workers_.for_tasks(panels_.count() * pieces, [&](int64_t task, int thread) {
        transform_weights(task / pieces, task % pieces * kFilterRows, scratch(thread));
      });
    }
    workers_.for_tasks(std::ssize(tasks_),
                       [&](int64_t task, int thread) { run(task, scratch(thread)); });
  }

 private:
  struct Task {
    Range tiles;
    Range panels;
  };

  static Tiles destination_of(const ConvCall& call) {
    const bool forward = call.pass == ConvPass::kForward;
    const Shape shape = forward ? call.shape.output() : call.shape.input;
    return {static_cast<float*>(forward ? call.y : call.x), shape, grid_of(shape)};
  }
  static Tiles source_of(const ConvCall& call) {
    const bool forward = call.pass == ConvPass::kForward;
    const Shape shape = forward ? call.shape.input : call.shape.output();
    const int pad = call.shape.window.pad;
    return {.data = static_cast<float*>(forward ? call.x : call.y),
            .shape = shape,
            .grid = destination_of(call).grid,
            .pad = forward ? pad : 2 - pad,
            .channels = {0, shape.c}};
  }

  [[nodiscard]] float* scratch(int thread) const {
    return workers_.scratch<float>() + (thread * thread_floats_);
  }

  void transform_weights(int64_t panel, int64_t first, float* packed) const {
    const int64_t channels = source_.shape.c;
    const int64_t rows = std::min(kFilterRows, channels - first);
    const int64_t width = panels_.width();
    const int64_t tap_stride = spread_stride(kFilterRows * width);
    for (int64_t tap = 0; tap < 9; ++tap) {
      const int64_t step = (tap * channels) + first;
      panels_.pack(panel, {step, step + rows},
                   packed + ((is_forward_ ? tap : 8 - tap) * tap_stride));
    }
    transforms_.from_filters(
        {packed, tap_stride, width, rows, panels_.columns(panel).size()},
        filters_.at(weights_.data() + (panel * filters_.floats()) + (first * width)));
  }

  void run(int64_t index, float* scratch) const {
    const auto [tiles, panels] = tasks_[index];
    Tiles source = source_;
    Tiles destination = destination_;
    source.tiles = destination.tiles = tiles;
    transforms_.from_inputs(source, inputs_.at(scratch));
    float* outputs = scratch + inputs_.floats();
    std::array<const Word*, kMostBlockTiles> left;
    std::array<void*, kMostBlockTiles> results;
    for (int64_t i = 0; i < tiles.size(); ++i) {
      left[i] = scratch + (i * inputs_.row_stride);
      results[i] = outputs + (i * outputs_.row_stride);
    }
    Lookahead next_inputs;
    if (index + 1 < std::ssize(tasks_)) {
      source.tiles = tasks_[index + 1].tiles;
      look_at(source, kTileInputs, next_inputs);
    }
    for (int64_t panel = panels.begin; panel < panels.end; ++panel) {
      destination.channels = panels_.columns(panel);
      Lookahead ahead;
      look_at(destination, kTileOutputs, ahead);
      ahead.add(next_inputs.take(panels.end - panel));
      const float* filters = weights_.data() + (panel * filters_.floats());
      for (int64_t plane = 0; plane < kPlanes; ++plane) {
        const Segment segment{plane * inputs_.plane_stride, 0, source.shape.c};
        products_.multiply({.rows = tiles.size(),
                            .columns = destination.channels.size(),
                            .left = left.data(),
                            .segments = {&segment, 1},
                            .panel = filters + (plane * filters_.plane_stride),
                            .panel_stride = panels_.width(),
                            .result = {results.data(), plane * outputs_.plane_stride},
                            .prefetches = ahead.take(kPlanes - plane)});
      }
      transforms_.to_outputs(destination, outputs_.at(outputs));
    }
  }

  bool is_forward_;
  Workers& workers_;
  ProductKernels products_ = product_kernels(DataType::kF32);
  TransformKernels transforms_ = transform_kernels();
  Tiles source_;
  Tiles destination_;
  int64_t block_tiles_ =
      source_.shape.c * destination_.shape.c > kChannelPairsInL3 ? kMostBlockTiles : kBlockTiles;
  std::vector<Task> tasks_;
  Panels panels_;
  PlaneLayout filters_{source_.shape.c, panels_.width()};
  PlaneLayout inputs_{block_tiles_, spread_stride(source_.shape.c)};
  PlaneLayout outputs_{block_tiles_, panels_.width()};
  int64_t thread_floats_ = round_up(std::max(inputs_.floats() + outputs_.floats(),
                                             9 * spread_stride(kFilterRows * panels_.width())),
                                    1024);
  DerivedWeights weights_;
};

// Each task sums its planes over its tiles, and transforms them back once, at the end.
class WinogradWeightGradient {
 public:
  WinogradWeightGradient(const ConvCall& call, Workers& workers)
      : call_(call),
        tasks_(call, workers,
               {.outputs = cut_to(call.shape.outputs, block_outputs_, kLineWords),
                .columns = cut_to(call.shape.input.c, block_columns_, kLineWords),
                .terms = grid_.pixels(),
                .fewest_terms = 256,
                .scratch_floats = inputs_.floats() + outputs_.floats() + sums_.floats()}) {}

  void operator()() const {
    tasks_.run([&](const Task& task) { run(task); });
  }

 private:
  using Task = WeightGradientTasks::Task;

  void run(const Task& task) const {
    const ConvShape& shape = call_.shape;
    Tiles x{static_cast<float*>(call_.x), shape.input, grid_, shape.window.pad, {}, task.columns};
    Tiles dy{static_cast<float*>(call_.y), shape.output(), grid_, 0, {}, task.outputs};
    float* inputs = task.scratch;
    float* outputs = inputs + inputs_.floats();
    float* sums = outputs + outputs_.floats();
    std::array<const Word*, kBlockChannels> left;
    std::array<void*, kBlockChannels> rows;
    for (int64_t i = 0; i < task.outputs.size(); ++i) {
      left[i] = outputs + i;
      rows[i] = sums + (i * sums_.row_stride);
    }
    const int64_t width = products_.panel_width;
    const int64_t panels = divide_up(task.columns.size(), width);
    const int64_t chunk = even_length(task.terms.size(), kChunkTiles, 1);
    for (int64_t first = task.terms.begin; first < task.terms.end; first += chunk) {
      const Range tiles{first, std::min(first + chunk, task.terms.end)};
      x.tiles = dy.tiles = tiles;
      transforms_.from_inputs(x, inputs_.at(inputs));
      transforms_.from_outputs(dy, outputs_.at(outputs));
      x.tiles = dy.tiles = {tiles.end, std::min(tiles.end + chunk, task.terms.end)};
      Lookahead next_chunk;
      look_at(x, kTileInputs, next_chunk);
      look_at(dy, kTileOutputs, next_chunk);
      for (int64_t plane = 0; plane < kPlanes; ++plane) {
        Lookahead ahead;
        ahead.add(next_chunk.take(kPlanes - plane));
        if (block_outputs_ * block_columns_ > kChannelPairsInL2) {
          ahead.add(sums + ((plane + 1) % kPlanes * sums_.plane_stride),
                    sums_.plane_stride * size_of(DataType::kF32));
        }
        const Segment segment{plane * outputs_.plane_stride, 0, tiles.size()};
        for (int64_t panel = 0; panel < panels; ++panel) {
          const int64_t column = (plane * sums_.plane_stride) + (panel * width);
          products_.multiply({.rows = task.outputs.size(),
                              .columns = std::min(width, task.columns.size() - (panel * width)),
                              .left = left.data(),
                              .left_stride = outputs_.row_stride,
                              .segments = {&segment, 1},
                              .panel = inputs + (plane * inputs_.plane_stride) + (panel * width),
                              .panel_stride = inputs_.row_stride,
                              .addend = {first == task.terms.begin ? nullptr : rows.data(), column},
                              .result = {rows.data(), column},
                              .prefetches = ahead.take(panels - panel)});
        }
      }
    }
    const int64_t channels = shape.input.c;
    transforms_.to_filters(
        {static_cast<float*>(task.dw) + (task.outputs.begin * 9 * channels) + task.columns.begin,
         channels, 9 * channels, task.outputs.size(), task.columns.size()},
        sums_.at(sums));
  }

  ConvCall call_;
  ProductKernels products_ = product_kernels(DataType::kF32);
  TransformKernels transforms_ = transform_kernels();
  Shape grid_ = grid_of(call_.shape.output());
  int64_t block_outputs_ = std::min(call_.shape.outputs, kBlockChannels);
  int64_t block_columns_ = std::min(call_.shape.input.c, kBlockChannels);
  PlaneLayout inputs_{kChunkTiles, block_columns_};
  PlaneLayout outputs_{kChunkTiles, block_outputs_};
  PlaneLayout sums_{block_outputs_, block_columns_};
  WeightGradientTasks tasks_;
};

}  // namespace

bool suits_winograd(const ConvCall& call) {
  const ConvShape& shape = call.shape;
  if (call.type != DataType::kF32 || shape.window.size != 3 || shape.window.stride != 1 ||
      shape.window.pad > 2 || shape.input.c % kLineWords != 0 || shape.outputs % kLineWords != 0) {
    return false;
  }
  // Fitted to timings, in units of one pixel of the direct kernels. A tile's products cost four
  // and its transforms one. Transforming the weights costs more once they leave the cache.
  const bool has_cheap_weights =
      call.pass == ConvPass::kWeightGradient || shape.input.c * shape.outputs <= kChannelPairsInL2;
  const Shape outputs = shape.output();
  return (5 * grid_of(outputs).pixels()) + (has_cheap_weights ? 96 : 240) < outputs.pixels();
}

Launch bind_winograd_conv(const ConvCall& call, Workers& workers) {
  if (call.pass == ConvPass::kWeightGradient) return WinogradWeightGradient(call, workers);
  return WinogradConv(call, workers);
}

}  // namespace trainbench::cpu
