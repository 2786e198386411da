#include <mpi.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <atomic>
#include <cstdio>
#include <deque>
#include <limits>
#include <list>
#include <map>
#include <thread>

#include "base/check.h"
#include "base/error.h"
#include "base/mutex.h"
#include "base/stopwatch.h"
#include "engine/cluster/launch.h"
#include "os/system.h"

namespace sluice::cluster {
namespace {

constexpr double kHeartbeatSeconds = 1;
constexpr double kStaleSeconds = 5;
constexpr double kSilenceSeconds = 15;
// The time that the main thread gets, before an abort, to save its work and answer its clients.
constexpr double kGraceSeconds = 3;
constexpr unsigned kFinalizeSeconds = 20;

enum Tag : int { kMessage, kHeartbeat, kFarewell };

// MPI moves bytes only while it is called, and its waits spin. So a thread of its own polls it and
// sleeps in between. That thread also sends heartbeats, whatever the main one is busy with.
class MpiLink final : public Link {
 public:
  MpiLink() {
    int provided = 0, number = 0;
    MPI_Init_thread(nullptr, nullptr, MPI_THREAD_SERIALIZED, &provided);
    SLUICE_CHECK(provided >= MPI_THREAD_SERIALIZED);
    MPI_Comm_rank(MPI_COMM_WORLD, &number);
    rank_ = number;
    MPI_Comm_size(MPI_COMM_WORLD, &number);
    hosts_.resize(number);
    Host own = {};
    MPI_Get_processor_name(own.data(), &number);
    MPI_Allgather(own.data(), sizeof own, MPI_CHAR, hosts_.data(), sizeof own, MPI_CHAR,
                  MPI_COMM_WORLD);
    // Open MPI binds a rank to one core or socket, as if there were a rank for each.
    if (local_ranks() == 1) UseAllCores();
    for (size_t other = 0; other < ranks(); ++other) {
      if ((other == 0) != (rank_ == 0)) peers_[other];
    }
    thread_ = std::thread([this] { Work(); });
  }

  ~MpiLink() override {
    {
      const MutexLock lock(mutex_);
      leaving_ = true;
      posted_.notify_one();
    }
    thread_.join();
    // MPI_Finalize waits for all ranks, and no heartbeat watches them any more.
    alarm(kFinalizeSeconds);
    MPI_Finalize();
    alarm(0);
  }

  size_t rank() const override { return rank_; }
  size_t ranks() const override { return hosts_.size(); }
  size_t local_ranks() const final { return std::ranges::count(hosts_, hosts_[rank_]); }
  std::string Name(size_t rank) const override {
    return fmt::format("rank {} ({})", rank, hosts_[rank].data());
  }

  void Send(size_t to, std::shared_ptr<const Bytes> bytes) override {
    SLUICE_CHECK(bytes->size() <= INT32_MAX);
    const MutexLock lock(mutex_);
    outbox_.emplace_back(to, std::move(bytes));
    posted_.notify_one();
  }

  std::optional<Message> Receive() override {
    const MutexLock lock(mutex_);
    if (!failure_.empty()) throw Error(ErrorKind::kCluster, failure_);
    if (inbox_.empty()) return std::nullopt;
    Message message = std::move(inbox_.front());
    inbox_.pop_front();
    return message;
  }

  void SetWake(std::function<void()> wake) override {
    const MutexLock lock(mutex_);
    wake_ = std::move(wake);
  }

  bool dismissed() const override { return dismissed_; }
  void KeepAlive(double seconds) override {
    stale_at_ = clock_.seconds() + seconds + kStaleSeconds;
  }

 private:
  using Host = std::array<char, MPI_MAX_PROCESSOR_NAME>;

  struct Sending {
    std::shared_ptr<const Bytes> bytes;  // Null for a heartbeat or a farewell.
    MPI_Request request = MPI_REQUEST_NULL;
  };
  struct Arriving {
    int tag;
    Bytes bytes;
    MPI_Request request = MPI_REQUEST_NULL;
  };
  struct Peer {
    std::deque<Arriving> arriving;
    double silent_seconds = 0;
    bool left = false;
  };

  void Work() {
    double heartbeat_at = 0, watched_at = clock_.seconds(), busy_at = watched_at;
    for (bool left = false; !left || !sending_.empty() || !AllLeft();) {
      const bool leaving = SendPosted();
      const double now = clock_.seconds();
      if (leaving && !std::exchange(left, true)) SendToAll(kFarewell);
      if (!left && now > heartbeat_at && now < stale_at_) {
        SendToAll(kHeartbeat);
        heartbeat_at = now + kHeartbeatSeconds;
      }
      const bool sends = FinishSends();
      if (ReceiveAll() || sends) busy_at = now;
      // If this process was suspended itself, that is not the others' silence.
      CheckSilence(std::min(now - std::exchange(watched_at, now), kHeartbeatSeconds));
      // A message is then noticed late by at most a hundredth of the time spent waiting for it.
      Sleep(std::clamp((now - busy_at) / 100, 30e-6, 5e-3));
    }
  }

  bool AllLeft() const {
    return std::ranges::all_of(peers_, [](const auto& each) { return each.second.left; });
  }

  // Starts to send the outbox. Returns whether the link is closing, so that no more will follow.
  bool SendPosted() {
    decltype(outbox_) posted;
    bool leaving = false;
    {
      const MutexLock lock(mutex_);
      posted.swap(outbox_);
      leaving = leaving_;
    }
    for (auto& [to, bytes] : posted) StartSend(to, kMessage, std::move(bytes));
    return leaving;
  }

  void SendToAll(Tag tag) {
    for (const auto& [other, state] : peers_) StartSend(other, tag, nullptr);
  }

  void StartSend(size_t to, Tag tag, std::shared_ptr<const Bytes> bytes) {
    Sending& send = sending_.emplace_back(Sending{std::move(bytes)});
    MPI_Isend(send.bytes ? send.bytes->data() : nullptr,
              send.bytes ? static_cast<int>(send.bytes->size()) : 0, MPI_BYTE, static_cast<int>(to),
              tag, MPI_COMM_WORLD, &send.request);
  }

  static bool Finished(MPI_Request& request) {
    int finished = 0;
    MPI_Test(&request, &finished, MPI_STATUS_IGNORE);
    return finished != 0;
  }

  // FinishSends and ReceiveAll return whether any message was under way.
  bool FinishSends() {
    bool any = false;
    for (auto send = sending_.begin(); send != sending_.end();) {
      any |= send->bytes != nullptr;
      send = Finished(send->request) ? sending_.erase(send) : std::next(send);
    }
    return any;
  }

  bool ReceiveAll() {
    while (StartReceive()) {
    }
    bool any = false;
    for (auto& [from, other] : peers_) {
      for (; !other.arriving.empty(); other.arriving.pop_front()) {
        Arriving& first = other.arriving.front();
        any |= first.tag == kMessage;
        if (!Finished(first.request)) break;
        other.silent_seconds = 0;
        other.left |= first.tag == kFarewell;
        if (first.tag == kHeartbeat) continue;
        const MutexLock lock(mutex_);
        if (first.tag == kMessage) inbox_.push_back({from, std::move(first.bytes)});
        dismissed_ = from == 0 && other.left;
        if (wake_) wake_();
      }
    }
    return any;
  }

  bool StartReceive() {
    int found = 0, size = 0;
    MPI_Message message = MPI_MESSAGE_NULL;
    MPI_Status status;
    MPI_Improbe(MPI_ANY_SOURCE, MPI_ANY_TAG, MPI_COMM_WORLD, &found, &message, &status);
    if (found == 0) return false;
    MPI_Get_count(&status, MPI_BYTE, &size);
    Arriving& arriving =
        peers_.at(status.MPI_SOURCE).arriving.emplace_back(Arriving{status.MPI_TAG, Bytes(size)});
    MPI_Imrecv(arriving.bytes.data(), size, MPI_BYTE, &message, &arriving.request);
    return true;
  }

  void CheckSilence(double seconds) {
    for (auto& [rank, other] : peers_) {
      other.silent_seconds += seconds;
      if (!other.left && other.silent_seconds > kSilenceSeconds) Abort(rank);
    }
  }

  void Abort(size_t silent) {
    MutexLock lock(mutex_);
    failure_ = fmt::format(
        "{} has been silent for {} s. Check that machine and the network, and start again.",
        Name(silent), kSilenceSeconds);
    if (wake_) wake_();
    for (const auto end = After(kGraceSeconds); !leaving_ && lock.WaitUntil(posted_, end);) {
    }
    std::fprintf(stderr, "sluice: error: %s\n", failure_.c_str());
    MPI_Abort(MPI_COMM_WORLD, 1);
  }

  void Sleep(double seconds) {
    MutexLock lock(mutex_);
    if (outbox_.empty()) lock.WaitUntil(posted_, After(seconds));
  }

  size_t rank_ = 0;
  std::vector<Host> hosts_;
  const Stopwatch clock_;
  std::atomic<double> stale_at_ = std::numeric_limits<double>::infinity();
  std::atomic<bool> dismissed_ = false;

  Mutex mutex_;
  std::condition_variable posted_;
  std::vector<std::pair<size_t, std::shared_ptr<const Bytes>>> outbox_ SLUICE_GUARDED_BY(mutex_);
  std::deque<Message> inbox_ SLUICE_GUARDED_BY(mutex_);
  std::function<void()> wake_ SLUICE_GUARDED_BY(mutex_);
  std::string failure_ SLUICE_GUARDED_BY(mutex_);
  bool leaving_ SLUICE_GUARDED_BY(mutex_) = false;

  // Only the polling thread uses the members below.
  std::map<size_t, Peer> peers_;
  std::list<Sending> sending_;
  std::thread thread_;
};

}  // namespace

std::unique_ptr<Link> MakeMpiLink() { return std::make_unique<MpiLink>(); }

}  // namespace sluice::cluster
