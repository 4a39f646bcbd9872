#include "datasets/images/decode/resize.h"

#include <algorithm>
#include <array>
#include <cmath>

// Highway includes this file once for each instruction set.
#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "datasets/images/decode/resize.cpp"
#include <hwy/foreach_target.h>
#include <hwy/highway.h>

HWY_BEFORE_NAMESPACE();
namespace trainbench::photos::HWY_NAMESPACE {
namespace {

namespace hn = hwy::HWY_NAMESPACE;

constexpr int64_t kPixel = Pixels::kPixelBytes;
constexpr int64_t kSlack = Pixels::kSlackBytes;
using Floats = hn::CappedTag<float, 16>;
using Ints = hn::RebindToSigned<Floats>;
using Bytes = hn::Rebind<uint8_t, Floats>;
using Colours = hn::CappedTag<float, kPixel>;

// Each pass takes the number of taps as kCount, so that its inner loop unrolls, or else as `count`.

template <int kCount>
void blend_rows(const uint8_t* HWY_RESTRICT source, int64_t stride, int64_t length,
                const float* HWY_RESTRICT weights, int count, float* HWY_RESTRICT blend) {
  const int taps = kCount > 0 ? kCount : count;
  for (int64_t i = 0; i < length; i += hn::Lanes(Floats())) {
    auto sum = hn::Zero(Floats());
    for (int tap = 0; tap < taps; ++tap) {
      const auto values = hn::PromoteTo(Ints(), hn::LoadU(Bytes(), source + (tap * stride) + i));
      sum = hn::MulAdd(hn::ConvertTo(Floats(), values), hn::Set(Floats(), weights[tap]), sum);
    }
    hn::StoreU(sum, Floats(), blend + i);
  }
}

// Each pixel's spare value is overwritten by the next pixel, which leaves plain RGB.
template <int kCount>
void blend_columns(const float* HWY_RESTRICT blend, const Taps& columns, float* HWY_RESTRICT line) {
  const int taps = kCount > 0 ? kCount : columns.count;
  const int begin = columns.begin;
  const float* weights = columns.weights.data();
  for (const int first : columns.first) {
    const float* source = blend + ((first - begin) * kPixel);
    for (int64_t colour = 0; colour < kPixel; colour += hn::Lanes(Colours())) {
      auto sum = hn::Zero(Colours());
      for (int tap = 0; tap < taps; ++tap) {
        sum = hn::MulAdd(hn::LoadU(Colours(), source + (tap * kPixel) + colour),
                         hn::Set(Colours(), weights[tap]), sum);
      }
      hn::StoreU(sum, Colours(), line + colour);
    }
    weights += taps;
    line += 3;
  }
}

void round_to_bytes(const float* HWY_RESTRICT line, int64_t length, uint8_t* HWY_RESTRICT target) {
  const int64_t lanes = hn::Lanes(Floats());
  int64_t i = 0;
  for (; i + lanes <= length; i += lanes) {
    const auto whole = hn::NearestInt(hn::LoadU(Floats(), line + i));
    hn::StoreU(hn::DemoteTo(Bytes(), whole), Bytes(), target + i);
  }
  for (; i < length; ++i) target[i] = std::min(std::lrint(line[i]), 255L);
}

// Rows first: that pass fills whole vectors, and leaves fewer rows for the horizontal pass.
void resize_image(const Pixels& source, const Taps& columns, const Taps& rows,
                  std::vector<float>& scratch, std::byte* target) {
  constexpr int kUnrolled = 6;
  constexpr std::array kRowPasses{blend_rows<0>, blend_rows<1>, blend_rows<2>,
                                  blend_rows<3>, blend_rows<4>, blend_rows<5>};
  constexpr std::array kColumnPasses{blend_columns<0>, blend_columns<1>, blend_columns<2>,
                                     blend_columns<3>, blend_columns<4>, blend_columns<5>};
  const auto row_pass = kRowPasses[rows.count < kUnrolled ? rows.count : 0];
  const auto column_pass = kColumnPasses[columns.count < kUnrolled ? columns.count : 0];

  const int64_t blend_length = (columns.end - columns.begin) * kPixel;
  const int64_t line_length = std::ssize(columns.first) * 3;
  scratch.resize(blend_length + line_length + (2 * kSlack));
  float* blend = scratch.data();
  float* line = blend + blend_length + kSlack;
  const int64_t offset = (columns.begin - source.window().left) * kPixel;
  for (int64_t y = 0; y < std::ssize(rows.first); ++y) {
    row_pass(source.row(rows.first[y]) + offset, source.row_bytes(), blend_length,
             &rows.weights[y * rows.count], rows.count, blend);
    column_pass(blend, columns, line);
    round_to_bytes(line, line_length, reinterpret_cast<uint8_t*>(target) + (y * line_length));
  }
}

}  // namespace
}  // namespace trainbench::photos::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace trainbench::photos {

void Taps::plan(double start, double length, int inputs, int outputs, bool is_reversed) {
  const double step = length / outputs;
  // When shrinking, the triangle widens to take in every input: that is the antialiasing.
  const double radius = std::max(step, 1.0);
  const auto centre = [&](int output) { return start + ((output + 0.5) * step); };
  const auto edge = [&](double place) {
    return std::clamp(static_cast<int>(std::floor(place + 0.5)), 0, inputs);
  };
  begin = edge(centre(0) - radius);
  end = edge(centre(outputs - 1) + radius);
  count = std::min(static_cast<int>(std::ceil(2 * radius)), end - begin);
  first.resize(outputs);
  weights.resize(int64_t{outputs} * count);
  for (int output = 0; output < outputs; ++output) {
    const double middle = centre(is_reversed ? outputs - 1 - output : output);
    first[output] = std::min(edge(middle - radius), end - count);
    float* weight = &weights[int64_t{output} * count];
    float total = 0;
    for (int tap = 0; tap < count; ++tap) {
      const double distance = std::abs(first[output] + tap + 0.5 - middle);
      weight[tap] = static_cast<float>(std::max(radius - distance, 0.0));
      total += weight[tap];
    }
    for (int tap = 0; tap < count; ++tap) weight[tap] /= total;
  }
}

HWY_EXPORT(resize_image);
void resize(const Pixels& source, const Taps& columns, const Taps& rows,
            std::vector<float>& scratch, std::byte* target) {
  HWY_DYNAMIC_DISPATCH(resize_image)(source, columns, rows, scratch, target);
}

}  // namespace trainbench::photos
#endif
