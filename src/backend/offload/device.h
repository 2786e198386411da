#pragma once

#include <cstddef>
#include <cstdint>
#include <memory>
#include <span>
#include <string>

#include "backend/backend.h"
#include "os/pages.h"

namespace sluice {

struct TensorCopy {
  Tensor from, to;
};

// Bytes of the host's, and their place on the device.
struct HostToDeviceCopy {
  std::span<const std::byte> from;
  std::byte* to;
};

// A point in one of a device's queues.
class Fence {
 public:
  virtual ~Fence() = default;

  virtual void Wait() = 0;
  // After waiting for shipments: how long they took, once begun.
  virtual double copy_seconds() const = 0;
};

// Null is a point long past.
using FencePtr = std::shared_ptr<Fence>;

// A back end's own memory, and the link to it: all that the code which places weights knows of a
// GPU. There are two queues, which run side by side: the back end's work, and the shipments.
class Device {
 public:
  // Freeing it waits for both queues.
  using Memory = std::shared_ptr<std::byte>;

  virtual ~Device() = default;

  // Cards of one name round alike.
  virtual std::string name() const = 0;
  // Whether its memory is the host's, as on a DGX Spark, so that the two budgets do not add up.
  virtual bool integrated() const = 0;

  // Its whole budget, and the part in use: the driver's and the back end's own count too.
  virtual uint64_t budget_bytes() const = 0;
  virtual uint64_t used_bytes() const = 0;
  // A budget in which `used` bytes would fit: the back end takes more of a larger one for itself.
  virtual uint64_t BudgetFor(uint64_t used) const { return used; }
  // What an allocation of so many bytes adds to that.
  virtual uint64_t Footprint(size_t bytes) const = 0;
  // Likewise for pinning, which takes page tables.
  virtual uint64_t PinFootprint(uint64_t bytes) const = 0;

  // Not zeroed. Throws kMemory beyond the budget.
  virtual Memory Allocate(size_t bytes) = 0;
  // A row in the host's memory that Copy can reach.
  virtual Buffer AllocateOnHost(size_t floats) = 0;
  // Lets shipments read `pages` at the link's full speed, if it can. Freeing them then waits for
  // it.
  virtual void Pin(Pages& pages) = 0;

  // The end of the work queued so far.
  virtual FencePtr RecordFence() = 0;
  // Begins once the work has reached `after`. Pinned bytes must not change until the result is
  // reached; others have been read on return.
  virtual FencePtr Send(std::span<const HostToDeviceCopy> uploads, const FencePtr& after) = 0;
  // Holds back all later work until then.
  virtual void WorkAfter(const FencePtr& sent) = 0;

  // These are work. All weights are on the device.
  virtual void Copy(std::span<const TensorCopy> copies) = 0;
  virtual void MatMul(std::span<const MatMulArgs> matmuls, Orientation orientation) = 0;
  virtual void Glu(Tensor gate, Tensor up, const GluLimits& limits) = 0;
};

}  // namespace sluice
