#include "graph/ops/list.h"

namespace trainbench {

std::string_view name(const Op& op) {
  return std::visit([](const auto& each) { return each.kName; }, op);
}

Accesses accesses(const Op& op) {
  Accesses all = std::visit([](const auto& each) { return each.accesses(); }, op);
  std::erase(all.reads, kNone);
  std::erase(all.writes, kNone);
  return all;
}

std::vector<TensorId> operands(const Op& op) {
  Accesses all = accesses(op);
  all.reads.insert(all.reads.end(), all.writes.begin(), all.writes.end());
  return all.reads;
}

}  // namespace trainbench
