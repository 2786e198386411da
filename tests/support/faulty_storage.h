#pragma once

#include <atomic>
#include <chrono>
#include <thread>

#include "base/error.h"
#include "base/hash.h"
#include "base/mutex.h"
#include "os/forwarding.h"

namespace sluice::test {

// The real files, but reads of weights can be counted, held back, reordered, garbled or failed.
class FaultyStorage final : public ForwardingStorage {
 public:
  std::atomic<bool> direct = true;
  std::atomic<bool> failing = false;
  std::atomic<bool> stalled = false;
  std::atomic<uint64_t> max_delay_microseconds = 0;
  std::atomic<uint64_t> reads = 0;
  // So many of the next reads deliver a wrong bit, as long as they are not the retry of one.
  std::atomic<int> garbled_reads = 0;

  std::unique_ptr<File> Open(const std::filesystem::path& path) override {
    std::unique_ptr<File> file = SystemStorage().Open(path);
    return file ? std::make_unique<FaultyFile>(*this, std::move(file)) : nullptr;
  }

 private:
  class FaultyFile final : public ForwardingFile {
   public:
    FaultyFile(FaultyStorage& storage, std::unique_ptr<File> file)
        : ForwardingFile(std::move(file)), storage_(storage) {}

    bool direct() const override { return storage_.direct; }

    void ReadPages(uint64_t offset, std::span<std::byte> out) const override {
      const uint64_t delay = Scramble(storage_.reads++) % (storage_.max_delay_microseconds + 1);
      std::this_thread::sleep_for(std::chrono::microseconds(delay));
      while (storage_.stalled) std::this_thread::sleep_for(std::chrono::microseconds(200));
      if (storage_.failing) Fail(ErrorKind::kIo, "cannot read {} at {}", path().string(), offset);
      Read(offset, out.first(std::min<uint64_t>(out.size(), size() - offset)));
      if (storage_.garbled_reads <= 0) return;
      const MutexLock lock(mutex_);
      if (offset < garbled_until_) return;
      --storage_.garbled_reads;
      garbled_until_ = offset + out.size();
      out[out.size() / 2] ^= std::byte{4};
    }

   private:
    FaultyStorage& storage_;
    mutable Mutex mutex_;
    mutable uint64_t garbled_until_ SLUICE_GUARDED_BY(mutex_) = 0;
  };
};

}  // namespace sluice::test
