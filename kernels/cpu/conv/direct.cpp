// The forward pass and the data gradient as matrix products that read activations in place.
#include <map>
#include <utility>

#include "kernels/cpu/conv/panels.h"
#include "kernels/cpu/conv/weight_gradient.h"

namespace trainbench::cpu {
namespace {

// A task's share of each matrix, sized so that all three stay in a second-level cache.
constexpr int64_t kTaskPixels = 16 * int64_t{kTileRows};
constexpr int64_t kTaskColumns = 256;
constexpr int64_t kBlockSteps = 256;
constexpr int64_t kThreadFloats = (kTaskPixels * kTaskColumns) + (kBlockSteps * kWidestPanel);
constexpr int64_t kParallelMultiplies = 1 << 18;
// A tensor that is smaller than this is likely to be cached already.
constexpr int64_t kPrefetchedBytes = 1 << 19;

// A destination coordinate, and the source coordinate of its first tap.
struct Position {
  int64_t destination;
  int64_t source;
};

// Steps that are summed in one go, before a tile moves on.
using Block = std::vector<Segment>;

// The destination pixels that have the same taps on the image. Keeping edges apart from the
// interior means that padding is never stored, tested for or multiplied.
struct PixelClass {
  std::vector<Position> rows;
  std::vector<Position> columns;
  std::vector<Block> blocks;
};

// A window position, and how far its source lies from that of the first tap.
using Taps = std::vector<std::pair<int, int64_t>>;

std::map<Taps, std::vector<Position>> classify_axis(const ConvCall& call, int64_t sources,
                                                    int64_t destinations) {
  const Window& window = call.shape.window;
  const bool forward = call.pass == ConvPass::kForward;
  std::map<Taps, std::vector<Position>> classes;
  for (int64_t destination = 0; destination < destinations; ++destination) {
    Taps taps;
    int64_t first = 0;
    for (int tap = 0; tap < window.size; ++tap) {
      const int64_t strided = destination + window.pad - tap;
      if (!forward && strided % window.stride != 0) continue;
      const int64_t source =
          forward ? (destination * window.stride) - window.pad + tap : strided / window.stride;
      if (source < 0 || source >= sources) continue;
      if (taps.empty()) first = source;
      taps.emplace_back(tap, source - first);
    }
    classes[taps].push_back({destination, first});
  }
  return classes;
}

// There is always a block, so that a pixel with no taps gets its zeros.
std::vector<Block> make_blocks(const Taps& rows, const Taps& columns, const Shape& source,
                               int size) {
  const int64_t steps = std::max<int64_t>(std::ssize(rows) * std::ssize(columns) * source.c, 1);
  const int64_t block_steps = even_length(steps, kBlockSteps, kLineWords);
  std::vector<Block> blocks(1);
  int64_t room = block_steps;
  const auto append = [&](const Segment& next) {
    Block& block = blocks.back();
    if (!block.empty() && block.back().source + block.back().length == next.source &&
        block.back().step + block.back().length == next.step) {
      block.back().length += next.length;
    } else {
      block.push_back(next);
    }
    room -= next.length;
  };
  for (const auto& [r, down] : rows) {
    for (const auto& [s, across] : columns) {
      for (int64_t done = 0; done < source.c;) {
        if (room == 0) {
          blocks.emplace_back();
          room = block_steps;
        }
        const int64_t length = std::min(source.c - done, room);
        append(
            {row_of(source, 0, down, across) + done, (((r * size) + s) * source.c) + done, length});
        done += length;
      }
    }
  }
  return blocks;
}

class DirectConv {
 public:
  DirectConv(const ConvCall& call, Workers& workers) : call_(call), workers_(workers) {
    from_.c /= numbers_in_word(call.type);
    for (const auto& [row_taps, rows] : classify_axis(call, from_.h, to_.h)) {
      for (const auto& [column_taps, columns] : classify_axis(call, from_.w, to_.w)) {
        classes_.push_back(
            {rows, columns, make_blocks(row_taps, column_taps, from_, call.shape.window.size)});
      }
    }
    plan_tasks();
  }

  void operator()() const {
    if (!packs_as_it_goes_ && weights_.take_turn_to_fill()) pack_all();
    workers_.for_tasks(std::ssize(tasks_), [&](int64_t task, int thread) {
      run(task, workers_.scratch<float>() + (thread * kThreadFloats));
    });
  }

 private:
  struct Task {
    size_t pixel_class;
    Range pixels;
    Range panels;
  };
  // A task, with the address of each of its pixels.
  struct Located : Task {
    const std::vector<Block>* blocks;
    std::array<const Word*, kTaskPixels> sources;
    std::array<void*, kTaskPixels> destinations;
  };

  [[nodiscard]] int64_t panel_words() const { return panels_.steps() * panels_.width(); }
  [[nodiscard]] int64_t packed_bytes() const {
    return panels_.count() * panel_words() * size_of(DataType::kF32);
  }

  void plan_tasks() {
    const int64_t tasks_a_thread = packs_as_it_goes_ ? 1 : 4;
    const int64_t wanted = to_.elements() * panels_.steps() < kParallelMultiplies
                               ? 1
                               : tasks_a_thread * workers_.threads();
    const auto groups = cut(panels_.count(),
                            std::max(divide_up(panels_.count(), kTaskColumns / panels_.width()),
                                     divide_up(wanted, divide_up(to_.pixels(), kTaskPixels))),
                            1);
    const int64_t task_pixels =
        std::min(divide_up(to_.pixels() * std::ssize(groups), wanted), kTaskPixels);
    for (const Range panels : groups) {
      for (size_t index = 0; index < classes_.size(); ++index) {
        const int64_t count =
            to_.n * std::ssize(classes_[index].rows) * std::ssize(classes_[index].columns);
        for (const Range pixels : cut_to(count, task_pixels, kTileRows)) {
          tasks_.push_back({index, pixels, panels});
        }
      }
    }
  }

  void pack_all() const {
    // Either way, consecutive pieces read neighbouring weights.
    const int64_t piece_steps = is_forward_ ? kBlockSteps : 16;
    const int64_t pieces = divide_up(panels_.steps(), piece_steps);
    const auto pack_pieces = [&](int /*part*/, Range own) {
      for (int64_t index = own.begin; index < own.end; ++index) {
        const int64_t panel = is_forward_ ? index / pieces : index % panels_.count();
        const int64_t first =
            (is_forward_ ? index % pieces : index / panels_.count()) * piece_steps;
        panels_.pack(panel, {first, std::min(first + piece_steps, panels_.steps())},
                     weights_.data() + (panel * panel_words()) + (first * panels_.width()));
      }
    };
    workers_.split(workers_.parts_for(panels_.count() * panel_words()), panels_.count() * pieces,
                   pack_pieces);
  }

  void locate(const Task& task, Located& located) const {
    static_cast<Task&>(located) = task;
    const PixelClass& pixel_class = classes_[task.pixel_class];
    located.blocks = &pixel_class.blocks;
    const Shape grid{to_.n, std::ssize(pixel_class.rows), std::ssize(pixel_class.columns)};
    const Shape from = from_;
    Shape to = to_;
    to.c *= bytes_;
    const auto* source = static_cast<const Word*>(is_forward_ ? call_.x : call_.y);
    auto* destination = static_cast<std::byte*>(is_forward_ ? call_.y : call_.x);
    Cursor at(grid, task.pixels.begin);
    for (int64_t i = 0; i < task.pixels.size(); ++i, at.advance(grid)) {
      const Position& row = pixel_class.rows[at.h];
      const Position& column = pixel_class.columns[at.w];
      located.sources[i] = source + row_of(from, at.n, row.source, column.source);
      located.destinations[i] = destination + row_of(to, at.n, row.destination, column.destination);
    }
  }

  void look_at_sources(const Located& task, size_t block, Lookahead& ahead) const {
    constexpr int64_t kPieceWords = Lookahead::kPieceBytes / sizeof(Word);
    if (from_.elements() * size_of(DataType::kF32) < kPrefetchedBytes) return;
    for (const Segment& segment : (*task.blocks)[block]) {
      int64_t covered = 0;  // Neighbours' windows overlap.
      for (int64_t i = 0; i < task.pixels.size(); ++i) {
        const int64_t offset = task.sources[i] - task.sources[0];
        const int64_t begin = std::max(offset, covered);
        if (begin >= offset + segment.length) continue;
        covered = begin + round_up(offset + segment.length - begin, kPieceWords);
        ahead.add(task.sources[0] + segment.source + begin, (covered - begin) * sizeof(Word));
      }
    }
  }

  // The weights of one product, and its results if it is the last of its sum.
  void look_at_product(const Located& task, size_t block, int64_t panel, Lookahead& ahead) const {
    if (packed_bytes() >= kPrefetchedBytes) {
      for (const Segment& segment : (*task.blocks)[block]) {
        if (packs_as_it_goes_) {
          panels_.look_at(panel, {segment.step, segment.step + segment.length}, ahead);
        } else {
          ahead.add(weights_.data() + (panel * panel_words()) + (segment.step * panels_.width()),
                    segment.length * panels_.width() * size_of(DataType::kF32));
        }
      }
    }
    const int64_t offset = panels_.columns(panel).begin * bytes_;
    if (block + 1 < task.blocks->size() || to_.elements() * bytes_ < kPrefetchedBytes ||
        offset % Lookahead::kPieceBytes != 0) {
      return;
    }
    for (int64_t i = 0; i < task.pixels.size(); ++i)
      ahead.add(static_cast<std::byte*>(task.destinations[i]) + offset, 1);
  }

  void run(int64_t index, float* scratch) const {
    Located task;
    Located next;  // Most likely, this thread will take it too.
    locate(tasks_[index], task);
    locate(tasks_[std::min(index + 1, std::ssize(tasks_) - 1)], next);
    std::array<void*, kTaskPixels> sums;
    for (int64_t i = 0; i < task.pixels.size(); ++i) sums[i] = scratch + (i * panels_.width());
    for (size_t block = 0; block < task.blocks->size(); ++block) {
      const bool is_last = block + 1 == task.blocks->size();
      const Located& following = is_last ? next : task;
      const size_t following_block = is_last ? 0 : block + 1;
      Lookahead sources;
      look_at_sources(following, following_block, sources);
      for (int64_t panel = task.panels.begin; panel < task.panels.end; ++panel) {
        Lookahead ahead;
        if (panel + 1 < task.panels.end) {
          look_at_product(task, block, panel + 1, ahead);
        } else {
          look_at_product(following, following_block, following.panels.begin, ahead);
        }
        ahead.add(sources.take(task.panels.end - panel));
        const int64_t column = (panel - task.panels.begin) * task.pixels.size() * panels_.width();
        multiply(task, block, panel, {sums.data(), column}, ahead.take(),
                 scratch + (kTaskPixels * kTaskColumns));
      }
    }
  }

  void multiply(const Located& task, size_t block, int64_t panel, Rows sums, Prefetches prefetches,
                Word* packed) const {
    const bool is_last = block + 1 == task.blocks->size();
    const Range columns = panels_.columns(panel);
    Product product{.rows = task.pixels.size(),
                    .columns = columns.size(),
                    .left = task.sources.data(),
                    .segments = (*task.blocks)[block],
                    .panel = packed,
                    .panel_stride = panels_.width(),
                    .addend = block == 0 ? Rows{} : sums,
                    .result = is_last ? Rows{task.destinations.data(), columns.begin} : sums,
                    .result_type = is_last ? call_.type : DataType::kF32,
                    .prefetches = prefetches};
    Segment only{};
    if (packs_as_it_goes_) {
      only = product.segments.front();
      panels_.pack(panel, {only.step, only.step + only.length}, packed);
      only.step = 0;
      product.segments = {&only, 1};
    } else {
      product.panel = weights_.data() + (panel * panel_words());
    }
    kernels_.multiply(product);
  }

  ConvCall call_;
  Workers& workers_;
  bool is_forward_ = call_.pass == ConvPass::kForward;
  int64_t bytes_ = size_of(call_.type);
  Shape from_ = is_forward_ ? call_.shape.input : call_.shape.output();  // In words.
  Shape to_ = is_forward_ ? call_.shape.output() : call_.shape.input;
  // In a dense layer with a small batch each weight serves one task, so it can stay in that core.
  bool packs_as_it_goes_ = !call_.has_fixed_weights && to_.pixels() <= kTaskPixels &&
                           call_.shape.window.size == 1 && call_.shape.window.stride == 1 &&
                           call_.shape.window.pad == 0;
  ProductKernels kernels_ = product_kernels(call_.type);
  Panels panels_{call_};
  DerivedWeights weights_{call_, workers_, packs_as_it_goes_ ? 0 : packed_bytes(),
                          workers_.threads() * kThreadFloats * size_of(DataType::kF32)};
  std::vector<PixelClass> classes_;
  std::vector<Task> tasks_;
};

}  // namespace

Launch bind_direct_conv(const ConvCall& call, Workers& workers) {
  if (call.pass == ConvPass::kWeightGradient) return bind_direct_weight_gradient(call, workers);
  return DirectConv(call, workers);
}

}  // namespace trainbench::cpu
