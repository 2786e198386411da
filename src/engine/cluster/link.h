#pragma once

#include <cstddef>
#include <functional>
#include <memory>
#include <optional>
#include <string>
#include <vector>

namespace sluice::cluster {

using Bytes = std::vector<std::byte>;

struct Message {
  size_t from = 0;
  Bytes bytes;
};

// Between the first rank, which leads, and each of the others, its members. Letters between two
// arrive in order. No call waits for the network. One thread uses it.
class Link {
 public:
  virtual ~Link() = default;

  virtual size_t rank() const = 0;
  virtual size_t ranks() const = 0;
  // Those on this machine, with this one.
  virtual size_t local_ranks() const = 0;
  // "rank 1 (host)".
  virtual std::string Name(size_t rank) const = 0;

  virtual void Send(size_t to, std::shared_ptr<const Bytes> bytes) = 0;
  // Throws kCluster once a rank has fallen silent.
  virtual std::optional<Message> Receive() = 0;
  // `wake` is called on another thread when there is news. It may be empty.
  virtual void SetWake(std::function<void()> wake) = 0;

  // The first rank has ended.
  virtual bool dismissed() const = 0;
  // From the first call on, this rank falls silent unless it keeps calling, next after about
  // `seconds`. Any thread may.
  virtual void KeepAlive(double seconds) = 0;
};

// While it lives, the link's news calls `wake`.
class WakeScope {
 public:
  WakeScope(Link& link, std::function<void()> wake) : link_(link) { link.SetWake(std::move(wake)); }
  ~WakeScope() { link_.SetWake(nullptr); }
  WakeScope(const WakeScope&) = delete;
  WakeScope& operator=(const WakeScope&) = delete;

 private:
  Link& link_;
};

}  // namespace sluice::cluster
