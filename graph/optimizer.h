// The optimisers, which follow PyTorch's formulas. CUDA sources include this, so it stays C++17.
#pragma once

#include <array>
#include <string>
#include <variant>
#include <vector>

namespace trainbench {

// Each names its state as PyTorch does: kSlots has a name for each number that it keeps a weight.
struct Sgd {
  static constexpr const char* kName = "sgd";
  static constexpr double kDefaultRate = 0.01;
  static constexpr std::array kSlots = {"momentum_buffer"};
  float momentum = 0.9F;
  float weight_decay = 0;
};

struct Adadelta {
  static constexpr const char* kName = "adadelta";
  static constexpr double kDefaultRate = 1;
  static constexpr std::array kSlots = {"square_avg", "acc_delta"};
  static constexpr float kRho = 0.9F;
  static constexpr float kEpsilon = 1e-6F;
  float weight_decay = 0;
};

using Optimizer = std::variant<Sgd, Adadelta>;

struct OptimizerTraits {
  std::string name;
  double default_rate;
  std::vector<std::string> slots;
  float weight_decay;
};

inline OptimizerTraits traits(const Optimizer& optimizer) {
  return std::visit(
      [](const auto& each) {
        return OptimizerTraits{each.kName,
                               each.kDefaultRate,
                               {each.kSlots.begin(), each.kSlots.end()},
                               each.weight_decay};
      },
      optimizer);
}

// One of each, with its defaults.
constexpr std::array<Optimizer, std::variant_size_v<Optimizer>> kOptimizers = {Sgd(), Adadelta()};

}  // namespace trainbench
