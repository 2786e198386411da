#pragma once

#include <atomic>
#include <chrono>
#include <thread>

#include "base/error.h"
#include "base/hash.h"
#include "io/storage.h"

namespace sluice::test {

// The real files, but reads of weights can be counted, held back, reordered or failed.
class FaultyStorage final : public Storage {
 public:
  std::atomic<bool> direct = true;
  std::atomic<bool> failing = false;
  std::atomic<bool> stalled = false;
  std::atomic<uint64_t> most_delay_microseconds = 0;
  std::atomic<uint64_t> reads = 0;

  std::unique_ptr<File> Open(const std::filesystem::path& path) override {
    std::unique_ptr<File> file = SystemStorage().Open(path);
    return file ? std::make_unique<FaultyFile>(*this, std::move(file)) : nullptr;
  }

 private:
  class FaultyFile final : public File {
   public:
    FaultyFile(FaultyStorage& storage, std::unique_ptr<File> file)
        : storage_(storage), file_(std::move(file)) {}

    const std::filesystem::path& path() const override { return file_->path(); }
    uint64_t size() const override { return file_->size(); }
    uint64_t device() const override { return file_->device(); }
    bool direct() const override { return storage_.direct; }
    std::optional<ByteRange> FindHole() const override { return file_->FindHole(); }
    void Read(uint64_t offset, std::span<std::byte> out) const override {
      file_->Read(offset, out);
    }

    void ReadPages(uint64_t offset, std::span<std::byte> out) const override {
      const uint64_t delay = Scramble(storage_.reads++) % (storage_.most_delay_microseconds + 1);
      std::this_thread::sleep_for(std::chrono::microseconds(delay));
      while (storage_.stalled) std::this_thread::sleep_for(std::chrono::microseconds(200));
      if (storage_.failing) Fail(ErrorKind::kIo, "cannot read {} at {}", path().string(), offset);
      file_->Read(offset, out.first(std::min<uint64_t>(out.size(), size() - offset)));
    }

   private:
    FaultyStorage& storage_;
    std::unique_ptr<File> file_;
  };
};

}  // namespace sluice::test
