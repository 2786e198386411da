// Puts work in a CUDA stream on the timeline, with the card's own times.
#pragma once

#include <cstdint>
#include <memory>
#include <string_view>

#include <cuda_runtime_api.h>

namespace sluice::cuda {

// While a trace is recorded, what `stream` is given during this object's life becomes one event.
// `track` and `name` must be literals.
class TracedWork {
 public:
  TracedWork(cudaStream_t stream, std::string_view track, std::string_view name,
             uint64_t bytes = 0);
  ~TracedWork();
  TracedWork(const TracedWork&) = delete;
  TracedWork& operator=(const TracedWork&) = delete;

 private:
  cudaStream_t stream_;
  std::string_view track_, name_;
  uint64_t bytes_;
  std::shared_ptr<CUevent_st> begin_;  // Null if no trace is recorded.
};

}  // namespace sluice::cuda
