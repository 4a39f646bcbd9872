#include "graph/ops.h"

namespace trainbench {
namespace {

void append(std::vector<TensorId>& list, std::initializer_list<TensorId> more) {
  list.insert(list.end(), more);
}

std::vector<TensorId> sources(const Upstream& up) { return {up.dy, up.dy2, up.mask, up.argmax}; }

void add_norm_sums(Accesses& all, const Norm& norm) {
  append(all.reads, {norm.x, norm.gamma, norm.mean, norm.inv_std});
  append(all.writes, {norm.d_gamma, norm.d_beta, norm.dx_of_g, norm.dx_of_x, norm.dx_constant});
}

Accesses of(const ConvertImages& op) { return {{op.pixels}, {op.y}}; }
Accesses of(const Conv& op) {
  return {{op.x, op.w, op.prologue.scale, op.prologue.shift, op.shortcut.x,
           op.shortcut.affine.scale, op.shortcut.affine.shift},
          {op.y, op.sum, op.square_sum, op.activation}};
}
Accesses of(const ConvDataGradient& op) {
  Accesses all{{op.dy, op.w}, {op.dx}};
  if (!op.epilogue) return all;
  for (const Norm& norm : op.epilogue->norms) {
    add_norm_sums(all, norm);
    all.reads.push_back(norm.beta);
  }
  append(all.reads, {op.epilogue->shortcut, op.epilogue->addend});
  return all;
}
Accesses of(const ConvWeightGradient& op) {
  return {{op.x, op.dy, op.prologue.scale, op.prologue.shift}, {op.dw}};
}
Accesses of(const ClearPaddedTaps& op) { return {{op.dw}, {op.dw}}; }
Accesses of(const JoinSideStream& op) { return {op.operands, {}}; }
Accesses of(const NormFromBatch& op) {
  return {{op.sum == kNone ? op.norm.x : kNone, op.sum, op.square_sum, op.norm.gamma, op.norm.beta,
           op.running_mean, op.running_var},
          {op.norm.mean, op.norm.inv_std, op.running_mean, op.running_var, op.affine.scale,
           op.affine.shift}};
}
Accesses of(const NormFromRunning& op) {
  return {{op.gamma, op.beta, op.running_mean, op.running_var}, {op.affine.scale, op.affine.shift}};
}
Accesses of(const Activate& op) {
  return {{op.first.x, op.first.affine.scale, op.first.affine.shift, op.second.x,
           op.second.affine.scale, op.second.affine.shift},
          {op.y, op.mask}};
}
Accesses of(const ActivatePool& op) {
  return {{op.term.x, op.term.affine.scale, op.term.affine.shift}, {op.y, op.argmax}};
}
Accesses of(const ActivationBackward& op) {
  Accesses all{sources(op.upstream), {op.g, op.d_bias}};
  for (const Norm& norm : op.norms) add_norm_sums(all, norm);
  return all;
}
Accesses of(const NormGradient& op) {
  Accesses all{sources(op.upstream), {}};
  for (const Norm& norm : op.norms) {
    append(all.reads, {norm.x, norm.dx_of_g, norm.dx_of_x, norm.dx_constant});
    all.writes.push_back(norm.dx);
  }
  return all;
}
Accesses of(const AveragePool& op) { return {{op.x}, {op.y}}; }
Accesses of(const AveragePoolGradient& op) { return {{op.dy}, {op.dx}}; }
Accesses of(const Dropout& op) { return {{op.x, op.controls}, {op.y}}; }
Accesses of(const Loss& op) {
  return {{op.logits, op.labels, op.controls, op.state}, {op.d_logits, op.state}};
}
Accesses of(const Convert& op) { return {{op.x}, {op.y}}; }
Accesses of(const Zero& op) { return {{}, {op.y}}; }
Accesses of(const CheckOverflow& op) { return {{op.gradients, op.state}, {op.state}}; }
Accesses of(const Update& op) {
  return {{op.weights, op.gradients, op.controls, op.state, op.moment, op.second_moment},
          {op.weights, op.moment, op.second_moment, op.weights_16bit}};
}
Accesses of(const AdjustLossScale& op) { return {{op.state}, {op.state}}; }

}  // namespace

Accesses accesses(const Op& op) {
  Accesses all = std::visit([](const auto& each) { return of(each); }, op);
  std::erase(all.reads, kNone);
  std::erase(all.writes, kNone);
  return all;
}

std::string_view name(const Op& op) {
  return std::visit([](const auto& each) { return each.kName; }, op);
}

}  // namespace trainbench
