#pragma once

#include <cstddef>
#include <memory>
#include <utility>

namespace sluice {

// Zeroed, page-aligned memory straight from the operating system, on huge pages where it offers
// them. Unlike the heap's, it stops counting against the process the moment that it is freed.
class Pages {
 public:
  Pages() = default;
  // Throws kMemory.
  explicit Pages(size_t bytes);
  Pages(Pages&& other) noexcept { Swap(other); }
  Pages& operator=(Pages&& other) noexcept {
    Pages(std::move(other)).Swap(*this);
    return *this;
  }
  ~Pages();

  std::byte* data() const { return data_; }
  size_t size() const { return size_; }

  // A device's hold on the memory, which ends before any of it is given back.
  bool pinned() const { return pin_ != nullptr; }
  void KeepPin(std::shared_ptr<void> pin) { pin_ = std::move(pin); }

  // Gives back all but the first `bytes`.
  void Shrink(size_t bytes);
  // Gives back the memory, but keeps the addresses, for a read that may yet write to them.
  void Discard();

 private:
  void Swap(Pages& other) noexcept {
    std::swap(data_, other.data_);
    std::swap(size_, other.size_);
    std::swap(pin_, other.pin_);
  }

  std::byte* data_ = nullptr;
  size_t size_ = 0;
  std::shared_ptr<void> pin_;
};

}  // namespace sluice
