#pragma once

#include <atomic>
#include <deque>
#include <thread>

#include "base/mutex.h"
#include "engine/cluster/coordinator.h"
#include "engine/cluster/worker.h"
#include "engine/engine.h"
#include "support/files.h"

namespace sluice::test {

// Ranks that are threads of this process, which the sanitizers can follow as they cannot MPI.
class LocalCluster {
 public:
  struct WorkerSetup {
    EngineOptions options = {.threads = 1};
    std::filesystem::path model = Tiny();
    std::string version = "1";
  };

  explicit LocalCluster(const std::vector<WorkerSetup>& workers) {
    for (size_t rank = 0; rank <= workers.size(); ++rank) links_.emplace_back(*this, rank);
    for (const WorkerSetup& each : workers) {
      threads_.emplace_back([&link = links_[threads_.size() + 1], each] {
        ServeAsWorker(link, each.model, each.options, each.version);
      });
    }
  }

  ~LocalCluster() {
    dismissed_ = true;
    for (std::thread& thread : threads_) thread.join();
  }

  Engine Coordinator(std::vector<double> weights, EngineOptions options = {.threads = 1}) {
    options.make_peers = [&](ModelRunner& runner) {
      return cluster::Coordinator(links_.front(), runner, {"1", weights});
    };
    return {Tiny(), std::move(options)};
  }

  uint64_t sent_bytes() const { return sent_bytes_; }

 private:
  class LocalLink final : public cluster::Link {
   public:
    LocalLink(LocalCluster& all, size_t rank) : all_(all), rank_(rank) {}

    size_t rank() const override { return rank_; }
    size_t ranks() const override { return all_.links_.size(); }
    size_t local_ranks() const override { return ranks(); }
    std::string Name(size_t rank) const override { return fmt::format("rank {}", rank); }
    bool dismissed() const override { return all_.dismissed_; }
    void KeepAlive(double /*seconds*/) override {}

    void Send(size_t to, std::shared_ptr<const cluster::Bytes> bytes) override {
      all_.sent_bytes_ += bytes->size();
      LocalLink& other = all_.links_[to];
      const MutexLock lock(other.mutex_);
      other.inbox_.push_back({rank_, *bytes});
      if (other.wake_) other.wake_();
    }

    std::optional<cluster::Message> Receive() override {
      const MutexLock lock(mutex_);
      if (inbox_.empty()) return std::nullopt;
      cluster::Message message = std::move(inbox_.front());
      inbox_.pop_front();
      return message;
    }

    void SetWake(std::function<void()> wake) override {
      const MutexLock lock(mutex_);
      wake_ = std::move(wake);
    }

   private:
    LocalCluster& all_;
    size_t rank_;
    Mutex mutex_;
    std::deque<cluster::Message> inbox_ SLUICE_GUARDED_BY(mutex_);
    std::function<void()> wake_ SLUICE_GUARDED_BY(mutex_);
  };

  std::deque<LocalLink> links_;
  std::vector<std::thread> threads_;
  std::atomic<bool> dismissed_ = false;
  std::atomic<uint64_t> sent_bytes_ = 0;
};

}  // namespace sluice::test
