// Convolutions through oneDNN 2.6 or 3.
#include <fmt/core.h>

#include <oneapi/dnnl/dnnl.hpp>

#include "base/error.h"
#include "kernels/cpu/conv/conv.h"

namespace trainbench::cpu {
namespace {

using dnnl::memory;
using Tag = memory::format_tag;

class OneDnnConv {
 public:
  OneDnnConv(const ConvCall& call, Workers& workers) : call_(call), workers_(workers) {
    dnnl::primitive_attr options;
    options.set_scratchpad_mode(dnnl::scratchpad_mode::user);
    options.set_fpmath_mode(dnnl::fpmath_mode::strict);  // The environment could ask for bf16.
    const dnnl::primitive_desc descriptor =
        is_inner_product() ? inner_product(options) : convolution(options);
    primitive_ = dnnl::primitive(descriptor);
    const bool makes_weights = call.pass == ConvPass::kWeightGradient;
    // Weights take the layout that oneDNN prefers, in scratch; they are small beside activations.
    const memory::desc blocked =
        makes_weights ? descriptor.diff_weights_desc(0) : descriptor.weights_desc(0);
    plain_weights_ = memory(describe(call.shape.weights(), Tag::ohwi), engine_, call.w);
    blocked_weights_ = memory(blocked, engine_, DNNL_MEMORY_NONE);
    scratchpad_ = memory(descriptor.scratchpad_desc(), engine_, DNNL_MEMORY_NONE);
    reorder_ = makes_weights ? dnnl::reorder(blocked_weights_, plain_weights_)
                             : dnnl::reorder(plain_weights_, blocked_weights_);
    scratchpad_offset_ = round_up(static_cast<int64_t>(blocked.get_size()), 4096);
    workers.reserve(scratchpad_offset_ +
                    static_cast<int64_t>(descriptor.scratchpad_desc().get_size()));
    arguments_ = {
        {call.pass == ConvPass::kDataGradient ? DNNL_ARG_DIFF_SRC : DNNL_ARG_SRC,
         memory(describe(call.shape.input, Tag::nhwc), engine_, call.x)},
        {call.pass == ConvPass::kForward ? DNNL_ARG_DST : DNNL_ARG_DIFF_DST,
         memory(describe(call.shape.output(), Tag::nhwc), engine_, call.y)},
        {makes_weights ? DNNL_ARG_DIFF_WEIGHTS : DNNL_ARG_WEIGHTS, blocked_weights_},
        {DNNL_ARG_SCRATCHPAD, scratchpad_},
    };
  }

  void operator()() {
    blocked_weights_.set_data_handle(workers_.scratch<std::byte>());
    scratchpad_.set_data_handle(workers_.scratch<std::byte>() + scratchpad_offset_);
    const bool makes_weights = call_.pass == ConvPass::kWeightGradient;
    if (!makes_weights) reorder_.execute(stream_, plain_weights_, blocked_weights_);
    primitive_.execute(stream_, arguments_);
    if (makes_weights) reorder_.execute(stream_, blocked_weights_, plain_weights_);
    stream_.wait();
  }

 private:
  // oneDNN's bf16 convolutions take a row of an image at a time, which leaves AMX's tiles nearly
  // empty for a dense layer or a small image. A 1x1 convolution is one product over all pixels.
  [[nodiscard]] bool is_inner_product() const {
    const Window& window = call_.shape.window;
    return call_.type == DataType::kBf16 && window.size == 1 && window.stride == 1 &&
           window.pad == 0;
  }

  [[nodiscard]] memory::desc describe(const Shape& shape, Tag tag) const {
    const auto type =
        call_.type == DataType::kF32 ? memory::data_type::f32 : memory::data_type::bf16;
    if (is_inner_product())
      return {{shape.n * shape.h * shape.w, shape.c}, type, tag == Tag::any ? tag : Tag::ab};
    return {{shape.n, shape.c, shape.h, shape.w}, type, tag};
  }

  [[nodiscard]] dnnl::primitive_desc inner_product(const dnnl::primitive_attr& options) const {
    using Forward = dnnl::inner_product_forward::primitive_desc;
    using Data = dnnl::inner_product_backward_data::primitive_desc;
    using Weights = dnnl::inner_product_backward_weights::primitive_desc;
    const memory::desc x = describe(call_.shape.input, Tag::nhwc);
    const memory::desc w = describe(call_.shape.weights(), Tag::any);
    const memory::desc y = describe(call_.shape.output(), Tag::nhwc);
    const auto training = dnnl::prop_kind::forward_training;
#if DNNL_VERSION_MAJOR >= 3
    Forward forward(engine_, training, x, w, y, options);
    if (call_.pass == ConvPass::kForward) return forward;
    if (call_.pass == ConvPass::kDataGradient) return Data(engine_, x, w, y, forward, options);
    return Weights(engine_, x, w, y, forward, options);
#else
    Forward forward({training, x, w, y}, options, engine_);
    if (call_.pass == ConvPass::kForward) return forward;
    if (call_.pass == ConvPass::kDataGradient) return Data({x, w, y}, options, engine_, forward);
    return Weights({x, w, y}, options, engine_, forward);
#endif
  }

  [[nodiscard]] dnnl::primitive_desc convolution(const dnnl::primitive_attr& options) const {
    using Forward = dnnl::convolution_forward;
    using Data = dnnl::convolution_backward_data;
    using Weights = dnnl::convolution_backward_weights;
    const ConvShape& shape = call_.shape;
    const memory::desc x = describe(shape.input, Tag::nhwc);
    const memory::desc w = describe(shape.weights(), Tag::any);
    const memory::desc y = describe(shape.output(), Tag::nhwc);
    const memory::dims stride(2, shape.window.stride);
    const memory::dims pad(2, shape.window.pad);
    const auto direct = dnnl::algorithm::convolution_direct;
    const auto training = dnnl::prop_kind::forward_training;
#if DNNL_VERSION_MAJOR >= 3
    Forward::primitive_desc forward(engine_, training, direct, x, w, y, stride, pad, pad, options);
    if (call_.pass == ConvPass::kForward) return forward;
    if (call_.pass == ConvPass::kDataGradient) {
      return Data::primitive_desc(engine_, direct, x, w, y, stride, pad, pad, forward, options);
    }
    return Weights::primitive_desc(engine_, direct, x, w, y, stride, pad, pad, forward, options);
#else
    Forward::primitive_desc forward({training, direct, x, w, y, stride, pad, pad}, options,
                                    engine_);
    if (call_.pass == ConvPass::kForward) return forward;
    if (call_.pass == ConvPass::kDataGradient) {
      return Data::primitive_desc({direct, x, w, y, stride, pad, pad}, options, engine_, forward);
    }
    return Weights::primitive_desc({direct, x, w, y, stride, pad, pad}, options, engine_, forward);
#endif
  }

  ConvCall call_;
  Workers& workers_;
  dnnl::engine engine_{dnnl::engine::kind::cpu, 0};
  dnnl::stream stream_{engine_};
  dnnl::primitive primitive_;
  dnnl::reorder reorder_;
  memory plain_weights_;
  memory blocked_weights_;
  memory scratchpad_;
  int64_t scratchpad_offset_ = 0;
  std::unordered_map<int, memory> arguments_;
};

}  // namespace

Launch bind_onednn_conv(const ConvCall& call, Workers& workers) {
  try {
    return OneDnnConv(call, workers);
  } catch (const dnnl::error& error) {
    if (error.status != dnnl_unimplemented || call.type == DataType::kF32) throw;
    throw InputError("oneDNN has no bf16 convolutions for this CPU; use --cpu-conv direct");
  }
}

bool onednn_has_amx() {
  // Each instruction set is a mask that includes the bits of those that it extends.
  const auto amx = static_cast<unsigned>(dnnl::cpu_isa::avx512_core_amx);
  return (static_cast<unsigned>(dnnl::get_effective_cpu_isa()) & amx) == amx;
}

Library onednn_library() {
  const dnnl::version_t* version = dnnl::version();
  return {"onednn", fmt::format("{}.{}.{}", version->major, version->minor, version->patch),
          loaded_library_path("libdnnl.so")};
}

}  // namespace trainbench::cpu
