#include "backend/vulkan/kernels/operation_builder.h"

#include <utility>

#include "base/error.h"

namespace sluice::vulkan {

uint64_t OperationBuilder::AddressOf(const void* data) const {
  const std::optional<Location> location = allocator_.Find(data);
  SLUICE_CHECK(location.has_value());
  return location->address;
}

View OperationBuilder::Note(const Tensor& tensor, ByteSet& set) const {
  if (tensor.rows == 0 || tensor.cols == 0) return {};
  set.Add(tensor.data, ((tensor.rows - 1) * tensor.stride + tensor.cols) * sizeof(float));
  return {AddressOf(tensor.data), tensor.rows == 1 ? 0 : Word(tensor.stride)};
}

void OperationBuilder::AddJob(Shader shader, std::span<const std::byte> arguments, size_t groups,
                              const Cost& cost, std::span<const std::byte> tail) {
  if (groups == 0) return;
  const double seconds =
      speed_.Seconds(static_cast<double>(cost.bytes + arguments.size()), cost.flops);
  Job& job = operation_.jobs.emplace_back(Job{shader, Word(groups), seconds});
  job.arguments.reserve(arguments.size() + tail.size());
  job.arguments.assign(arguments.begin(), arguments.end());
  job.arguments.insert(job.arguments.end(), tail.begin(), tail.end());
}

uint64_t OperationBuilder::Queue() {
  Operation operation = std::exchange(operation_, {});
  return operation.jobs.empty() ? 0 : queue_.Add(std::move(operation));
}

uint32_t Word(size_t value) {
  if (value > INT32_MAX)
    Fail(ErrorKind::kUsage,
         "this model's tensors are too large for the GPU's shaders. Pass --device cpu.");
  return static_cast<uint32_t>(value);
}

Caps CapsOf(const GluLimits& limits) {
  return {limits.gate.value_or(0), 1 / limits.gate.value_or(1), limits.up.value_or(0),
          1 / limits.up.value_or(1), limits.clamp.value_or(0)};
}

}  // namespace sluice::vulkan
