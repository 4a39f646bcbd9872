#include "kernels/cuda/cudnn/descriptor.h"

#include <fmt/core.h>

#include <algorithm>

namespace trainbench::cuda {
namespace {

std::vector<cudnnBackendDescriptor_t> raw_handles(const std::vector<Descriptor>& descriptors) {
  std::vector<cudnnBackendDescriptor_t> handles(descriptors.size());
  std::ranges::transform(descriptors, handles.begin(), &Descriptor::raw);
  return handles;
}

void check_attribute(cudnnStatus_t status, const char* call, Descriptor::Name name) {
  if (status != CUDNN_STATUS_SUCCESS)
    check(status, fmt::format("{} {}", call, static_cast<int>(name)).c_str());
}

}  // namespace

struct Descriptor::Shared {
  std::vector<Descriptor> parts;  // Declared first, so destroyed after the handle.
  Owned<cudnnBackendDescriptor_t, cudnnBackendDestroyDescriptor> handle;
};

Descriptor::Descriptor(cudnnBackendDescriptorType_t type) : shared_(std::make_shared<Shared>()) {
  cudnnBackendDescriptor_t handle = nullptr;
  TRAINBENCH_CUDA(cudnnBackendCreateDescriptor, type, &handle);
  shared_->handle.reset(handle);
}

cudnnBackendDescriptor_t Descriptor::raw() const { return shared_->handle.get(); }

Descriptor& Descriptor::set_array(Name name, Type type, int64_t count, const void* values) {
  check_attribute(cudnnBackendSetAttribute(raw(), name, type, count, values),
                  "cudnnBackendSetAttribute", name);
  return *this;
}

Descriptor& Descriptor::set(Name name, const std::vector<int64_t>& values) {
  return set_array(name, CUDNN_TYPE_INT64, std::ssize(values), values.data());
}

Descriptor& Descriptor::set(Name name, const Descriptor& other) {
  return set(name, std::vector<Descriptor>{other});
}

Descriptor& Descriptor::set(Name name, const std::vector<Descriptor>& others) {
  shared_->parts.insert(shared_->parts.end(), others.begin(), others.end());
  return set_array(name, CUDNN_TYPE_BACKEND_DESCRIPTOR, std::ssize(others),
                   static_cast<const void*>(raw_handles(others).data()));
}

Descriptor& Descriptor::finalize() {
  TRAINBENCH_CUDA(cudnnBackendFinalize, raw());
  return *this;
}

bool Descriptor::try_finalize() const {
  return cudnnBackendFinalize(raw()) == CUDNN_STATUS_SUCCESS;
}

int64_t Descriptor::get_array(Name name, Type type, int64_t most, void* values) const {
  int64_t count = 0;
  check_attribute(cudnnBackendGetAttribute(raw(), name, type, most, &count, values),
                  "cudnnBackendGetAttribute", name);
  return std::min(count, most);
}

std::vector<Descriptor> Descriptor::children(Name name, cudnnBackendDescriptorType_t type,
                                             int64_t most) const {
  std::vector<Descriptor> found;
  for (int64_t i = 0; i < most; ++i) found.emplace_back(type).shared_->parts.push_back(*this);
  const int64_t count = get_array(name, CUDNN_TYPE_BACKEND_DESCRIPTOR, most,
                                  static_cast<void*>(raw_handles(found).data()));
  found.erase(found.begin() + count, found.end());
  return found;
}

}  // namespace trainbench::cuda
