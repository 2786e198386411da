// The transport between the coordinator, which is rank 0, and each worker. mpi_link.cc implements
// it with MPI, and tests implement it with threads.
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

// Messages between two ranks arrive in order. No call waits for the network. One thread uses the
// link, except where a method says otherwise.
class Link {
 public:
  virtual ~Link() = default;

  virtual size_t rank() const = 0;
  virtual size_t ranks() const = 0;
  // The number of ranks on this machine, including this one.
  virtual size_t local_ranks() const = 0;
  // Returns a name for messages to the user, such as "rank 1 (host)".
  virtual std::string Name(size_t rank) const = 0;

  virtual void Send(size_t to, std::shared_ptr<const Bytes> bytes) = 0;
  // Returns the next message, if one has arrived. Throws kCluster once a rank has fallen silent.
  virtual std::optional<Message> Receive() = 0;
  // `wake` is called on another thread when a message arrives, or a rank leaves or falls silent. It
  // may be empty.
  virtual void SetWake(std::function<void()> wake) = 0;

  // Whether the coordinator has ended.
  virtual bool dismissed() const = 0;
  // Promises another call within about `seconds`. After the first call, this rank's heartbeat stops
  // if the promise is broken, so the others notice a hang. Any thread may call it.
  virtual void KeepAlive(double seconds) = 0;
};

// Sets the link's wake callback for as long as the scope lives.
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
