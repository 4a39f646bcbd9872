// Softmax cross-entropy.
#include <numeric>

#include "kernels/reference/ops/context.h"

namespace trainbench::reference {

void evaluate(Context& m, const Loss& op) {
  const Shape logits = m.shape(op.logits);
  const double weight = double{m.memory.controls.loss_weight} * m.memory.state.loss_scale;
  if (op.d_logits != kNone) m.zeroed(op.d_logits);
  for (int64_t n = 0; n < logits.n; ++n) {
    const double* row = &m.at(op.logits)[n * logits.c];
    const auto label = static_cast<int>(m.at(op.labels)[n]);
    if (label < 0) continue;
    double sum = 0;
    for (int c = 0; c < op.classes; ++c) sum += std::exp(row[c]);
    std::vector<int> ranking(op.classes);
    std::iota(ranking.begin(), ranking.end(), 0);
    std::ranges::stable_sort(ranking, std::greater(), [&](int c) { return row[c]; });
    const auto place = std::ranges::find(ranking, label) - ranking.begin();
    m.memory.state.correct += place == 0 ? 1 : 0;
    m.memory.state.correct_top5 += place < 5 ? 1 : 0;
    for (int c = 0; c < op.classes; ++c) {
      const double target =
          (c == label ? 1.0 - op.smoothing : 0) + (double{op.smoothing} / op.classes);
      m.memory.state.loss_sum += target * (std::log(sum) - row[c]);
      if (op.d_logits != kNone)
        m.at(op.d_logits)[(n * logits.c) + c] = weight * ((std::exp(row[c]) / sum) - target);
    }
  }
}

}  // namespace trainbench::reference
