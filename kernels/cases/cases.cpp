#include "kernels/cases/cases.h"

#include <fmt/core.h>

#include <algorithm>
#include <limits>
#include <set>

#include "base/random.h"
#include "graph/compiler/cost.h"
#include "graph/compiler/fusion/fuse.h"
#include "kernels/reference/numbers.h"

namespace trainbench::reference {
namespace {

constexpr double kNan = std::numeric_limits<double>::quiet_NaN();

// Equal for two ops that run the same code on the same sizes.
std::string signature(const Program& program, const Op& op) {
  std::string text = describe(program, op);
  const Accesses all = accesses(op);
  for (const TensorId id : all.reads) {
    text += fmt::format(" {}x{}", program.tensors[id].bytes(), std::ranges::count(all.writes, id));
  }
  for (const TensorId id : all.writes) text += fmt::format(" >{}", program.tensors[id].bytes());
  if (const auto* activate = std::get_if<Activate>(&op)) text += activate->relu ? " relu" : "";
  if (const auto* pool = std::get_if<ActivatePool>(&op)) text += pool->relu ? " relu" : "";
  return text;
}

class CaseList {
 public:
  void add(Program compiled) {
    const auto program = std::make_shared<const Program>(std::move(compiled));
    for (const Op& op : program->ops) {
      if (std::holds_alternative<JoinSideStream>(op)) continue;
      if (!signatures_.insert(signature(*program, op)).second) continue;
      std::string name = describe(*program, op);
      if (const int repeats = names_[name]++; repeats > 0) name += fmt::format(" #{}", repeats + 1);
      cases.push_back({name, program, op});
    }
  }

  // Repeats the first case of type T with adjusted inputs.
  template <typename T, typename Adjust>
  void add_special(const std::string& suffix, Adjust adjust) {
    const auto found = std::ranges::find_if(
        cases, [](const OpCase& each) { return std::holds_alternative<T>(each.op); });
    if (found == cases.end()) return;
    const T op = std::get<T>(found->op);
    cases.push_back({found->name + " " + suffix, found->program, op,
                     [=](Memory& memory) { adjust(op, memory); }});
  }

  std::vector<OpCase> cases;

 private:
  std::set<std::string> signatures_;
  std::map<std::string, int> names_;
};

void add_special_cases(CaseList& list, DataType type) {
  if (type == DataType::kF32) {
    list.add_special<NormFromBatch>("far from zero", [](const NormFromBatch& op, Memory& memory) {
      for (double& x : memory.tensors.at(op.norm.x)) x += 300;
    });
  }
  list.add_special<ClearPaddedTaps>("infinite", [](const ClearPaddedTaps& op, Memory& memory) {
    std::ranges::fill(memory.tensors.at(op.dw), std::numeric_limits<double>::infinity());
  });
  list.add_special<Loss>("large logits", [](const Loss& op, Memory& memory) {
    for (double& logit : memory.tensors.at(op.logits)) logit *= 128;
  });
  list.add_special<Loss>(
      "no label", [](const Loss& op, Memory& memory) { memory.tensors.at(op.labels).back() = -1; });
  list.add_special<Loss>("ties", [](const Loss& op, Memory& memory) {
    std::ranges::fill(memory.tensors.at(op.logits), 1);
    memory.tensors.at(op.labels) = {0, 4, 5};
  });
  list.add_special<CheckOverflow>("infinite", [](const CheckOverflow& op, Memory& memory) {
    memory.tensors.at(op.gradients).back() = -std::numeric_limits<double>::infinity();
  });
  list.add_special<CheckOverflow>("NaN", [](const CheckOverflow& op, Memory& memory) {
    memory.tensors.at(op.gradients).at(77) = kNan;
  });
  list.add_special<Update>("skipped", [](const Update& op, Memory& memory) {
    memory.state.overflow = 1;
    if (op.weights_16bit != kNone) std::ranges::fill(memory.tensors.at(op.weights_16bit), 1);
  });
  list.add_special<AdjustLossScale>(
      "down", [](const AdjustLossScale&, Memory& memory) { memory.state.overflow = 1; });
  list.add_special<AdjustLossScale>("up", [](const AdjustLossScale&, Memory& memory) {
    memory.state.clean_steps = kLossScaleGrowthSteps - 1;
  });
}

// Fills operands that need more than noise between -1 and 1.
class Filler {
 public:
  Filler(const Program& program, Memory& memory) : program_(program), memory_(memory) {}

  void uniform(TensorId id, double low, double high) {
    fill(id, [&] { return random_.uniform(low, high); });
  }
  void steps(TensorId id, double first, double step, int count) {
    fill(id, [&] { return first + (step * static_cast<double>(random_.below(count))); });
  }

  void operator()(const NormFromBatch& op) {
    const auto count = static_cast<double>(program_.tensors[op.norm.x].shape.pixels());
    uniform(op.running_var, 0.5, 2);
    uniform(op.sum, -count / 2, count / 2);
    uniform(op.square_sum, count, 2 * count);
  }
  void operator()(const NormFromRunning& op) { uniform(op.running_var, 0.5, 2); }
  void operator()(const ConvDataGradient& op) {
    if (!op.epilogue) return;
    // Exact in 16 bits and never zero before the ReLU, so that no rounding can flip it.
    steps(op.epilogue->shortcut, -1, 0.25, 9);
    for (const Norm& norm : op.epilogue->norms) {
      for (const TensorId id : {norm.x, norm.mean}) steps(id, -1, 0.25, 9);
      for (const TensorId id : {norm.gamma, norm.inv_std}) steps(id, 0.5, 0.5, 3);
      steps(norm.beta, &norm == op.epilogue->norms.data() ? -15.0 / 32 : -0.5, 0.25, 4);
    }
  }
  void operator()(const ActivationBackward& op) { route(op.upstream); }
  void operator()(const NormGradient& op) { route(op.upstream); }
  void operator()(const Loss& op) {
    steps(op.labels, 0, 1, op.classes);
    // The first image is classified rightly, so that the count is seen to move.
    const auto label = static_cast<size_t>(memory_.tensors.at(op.labels).front());
    memory_.tensors.at(op.logits).at(label) = 2;
  }
  void operator()(const Update& op) {
    if (std::holds_alternative<Sgd>(op.optimizer)) return;
    for (const TensorId id : op.slots) uniform(id, 0.01, 1);
  }
  void operator()(const auto& /*op*/) {}

 private:
  void route(const Upstream& up) { steps(up.argmax, 0, 1, (up.pool.size * up.pool.size) + 1); }

  template <typename Value>
  void fill(TensorId id, Value value) {
    if (id != kNone) std::ranges::generate(memory_.tensors.at(id), value);
  }

  const Program& program_;
  Memory& memory_;
  Random random_{7};
};

Value conv_norm(Network& net, Value x, int64_t channels, Window window) {
  const std::string number = std::to_string(net.nodes().size());
  return batch_norm(net, "bn" + number, conv(net, "conv" + number, x, channels, window, kNoBias));
}

}  // namespace

Network odd_residual_network(const PixelFormat& pixels) {
  Network net;
  const Value input = images(net, {.h = 27, .w = 35, .c = 3}, pixels);
  Value x = conv_norm(net, input, 32, {.size = 7, .stride = 2, .pad = 3});
  x = max_pool(net, relu(net, x), {.size = 3, .stride = 2, .pad = 1});
  for (const auto& [stride, channels] : {std::pair{1, 64}, {1, 64}, {1, 64}, {2, 96}}) {
    Value y = relu(net, conv_norm(net, x, 32, {}));
    y = relu(net, conv_norm(net, y, 32, {.size = 3, .stride = stride, .pad = 1}));
    y = conv_norm(net, y, channels, {});
    if (net[x].shape.c != channels) x = conv_norm(net, x, channels, {.stride = stride});
    x = relu(net, add(net, y, x));
  }
  cross_entropy(net, dense(net, "fc", global_average_pool(net, x), 13));
  return net;
}

Network odd_plain_network(const PixelFormat& pixels, float label_smoothing) {
  Network net;
  const Value input = images(net, {.h = 25, .w = 29, .c = 1}, pixels);
  Value x = relu(net, conv(net, "conv1", input, 12, {.size = 3}));
  x = relu(net, conv(net, "conv2", x, 7, {.size = 3, .stride = 2}));
  x = dropout(net, max_pool(net, x, {.size = 2, .stride = 2}), 0.25F);
  x = relu(net, dense(net, "fc1", x, 300));
  cross_entropy(net, dense(net, "fc2", x, 70), label_smoothing);
  return net;
}

Network odd_branching_network(const PixelFormat& pixels) {
  Network net;
  const Value input = images(net, {.h = 5, .w = 7, .c = 3}, pixels);
  const Value x = relu(net, batch_norm(net, "bn", dense(net, "fc1", input, 264)));
  const Value sum = add(net, add(net, dense(net, "fc2", x, 264), x), dropout(net, x, 0.5F));
  cross_entropy(net, dense(net, "fc3", sum, 5));
  return net;
}

Network odd_concatenating_network(const PixelFormat& pixels) {
  Network net;
  Value x = conv(net, "stem", images(net, {.h = 16, .w = 21, .c = 3}, pixels), 16, {.size = 3});
  x = max_pool(net, relu(net, x), {.size = 3, .stride = 2, .ceil = true});
  // The first parts are whole groups of channels, and the later ones are not.
  for (const int64_t channels : {24, 13, 20}) x = concat(net, {x, conv_norm(net, x, channels, {})});
  x = average_pool(net, x, 2);
  cross_entropy(net, dense(net, "fc", global_average_pool(net, x), 5));
  return net;
}

std::vector<OpCase> cases_of(Program program) {
  CaseList list;
  list.add(std::move(program));
  return list.cases;
}

std::vector<OpCase> odd_cases(DataType type, const LayoutOptions& layout, Fusion highest) {
  CaseList list;
  const auto add = [&](const Network& network, CompileOptions options) {
    const ParameterLayout parameters(network, layout);
    const auto add_variant = [&] { list.add(compile(network, parameters, options)); };
    for (int level = 0; level <= static_cast<int>(highest); ++level) {
      options.schedule.fusion = static_cast<Fusion>(level);
      add_variant();
    }
    options.schedule = {.side_stream = true};  // Nothing is done in place.
    options.allreduce_16bit = true;
    options.first_loss_scale = 4 * kBaseLossScale;
    add_variant();
    options.training = false;
    add_variant();
    options.training = true;
    options.batch = 0;
    add_variant();
  };
  const PixelFormat bytes{DataType::kU8, {0.01F, 0.02F, 0.005F}, {-1, -2, 0.5F}};
  const Optimizer sgd = Sgd{0.9F, 0.01F};
  const Optimizer adadelta{Adadelta{0.01F}};
  add(odd_residual_network(bytes), {.batch = 3, .type = type, .optimizer = sgd});
  add(odd_plain_network(bytes, 0.1F), {.batch = 3, .type = type, .optimizer = adadelta});
  add(odd_branching_network({DataType::kF32}), {.batch = 11, .type = type});
  add(odd_concatenating_network(bytes), {.batch = 2, .type = type});
  const Network folded = fold_norms(odd_residual_network(bytes));
  list.add(compile(folded, ParameterLayout(folded, layout),
                   {.batch = 3, .training = false, .type = type, .has_fixed_weights = true}));
  add_special_cases(list, type);
  return list.cases;
}

Memory make_inputs(const OpCase& op_case) {
  const Program& program = *op_case.program;
  Memory memory{.controls = {.learning_rate = 0.5F, .loss_weight = 0.25F, .dropout_seed = 99},
                .state = {.loss_sum = 1.5, .correct = 2, .loss_scale = 4, .clean_steps = 5}};
  Filler filler(program, memory);
  const Accesses all = accesses(op_case.op);
  for (const auto* ids : {&all.writes, &all.reads}) {
    for (const TensorId id : *ids) {
      if (id == program.controls || id == program.state) continue;
      const Tensor& tensor = program.tensors[id];
      const bool is_byte = tensor.type == DataType::kU8;
      memory.tensors[id].assign(tensor.shape.elements(), is_byte ? 0xA5 : kNan);
      if (ids == &all.reads && is_byte) filler.steps(id, 0, 1, 256);
      if (ids == &all.reads && !is_byte) filler.uniform(id, -1, 1);
    }
  }
  std::visit(filler, op_case.op);
  if (op_case.adjust) op_case.adjust(memory);
  for (auto& [id, numbers] : memory.tensors) {
    const DataType type = program.tensors[id].type;
    numbers = decode(encode(numbers, type), type);
  }
  return memory;
}

}  // namespace trainbench::reference
