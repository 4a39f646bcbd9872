// A thin owner for the descriptors of cuDNN's backend API.
#pragma once

#include <vector>

#include "kernels/cuda/runtime.h"

namespace trainbench::cuda {

// Copies share the descriptor. It keeps alive the descriptors that it was given.
class Descriptor {
 public:
  using Name = cudnnBackendAttributeName_t;
  using Type = cudnnBackendAttributeType_t;

  explicit Descriptor(cudnnBackendDescriptorType_t type);

  Descriptor& set_array(Name name, Type type, int64_t count, const void* values);
  template <typename T>
  Descriptor& set(Name name, Type type, const T& value) {
    return set_array(name, type, 1, static_cast<const void*>(&value));
  }
  Descriptor& set(Name name, const std::vector<int64_t>& values);
  Descriptor& set(Name name, const Descriptor& other);
  Descriptor& set(Name name, const std::vector<Descriptor>& others);
  Descriptor& finalize();
  // For descriptors that cuDNN may rightly refuse, such as a plan for an unsuitable engine.
  [[nodiscard]] bool try_finalize() const;

  // At most `most` values.
  template <typename T>
  [[nodiscard]] std::vector<T> get(Name name, Type type, int64_t most) const {
    std::vector<T> values(most);
    values.resize(get_array(name, type, most, values.data()));
    return values;
  }
  [[nodiscard]] int64_t integer(Name name) const {
    return get<int64_t>(name, CUDNN_TYPE_INT64, 1).at(0);
  }
  // cuDNN fills descriptors that the caller made; they come back finalised.
  [[nodiscard]] std::vector<Descriptor> children(Name name, cudnnBackendDescriptorType_t type,
                                                 int64_t most) const;

  [[nodiscard]] cudnnBackendDescriptor_t raw() const;

 private:
  struct Shared;
  int64_t get_array(Name name, Type type, int64_t most, void* values) const;

  std::shared_ptr<Shared> shared_;
};

}  // namespace trainbench::cuda
