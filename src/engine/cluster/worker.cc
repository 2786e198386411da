#include "engine/cluster/worker.h"

#include <algorithm>
#include <map>
#include <thread>

#include "base/bisect.h"
#include "base/units.h"
#include "engine/cluster/hello.h"
#include "engine/memory_planner.h"
#include "model/decoder.h"
#include "model/expert_runner.h"
#include "os/forwarding.h"
#include "os/stay_awake.h"

namespace sluice::cluster {
namespace {

// Keeps the heartbeat going while files are opened, so that a slow start is not taken for a hang.
class KeepAliveStorage final : public ForwardingStorage {
 public:
  KeepAliveStorage(Storage& storage, Link& link) : ForwardingStorage(storage), link_(link) {}

  std::unique_ptr<File> Open(const std::filesystem::path& path) override {
    link_.KeepAlive(0);
    return ForwardingStorage::Open(path);
  }

 private:
  Link& link_;
};

// This rank's part of one RemoteExpertCall.
struct Call {
  std::vector<Precision> precisions;  // One for each row of the pass.
  std::optional<ExpertRunner> runner;
  Buffer inputs;
  size_t rows_missing = 0;
  size_t allowed = kUsesAhead;  // The coordinator has room for the results of the uses before this.
};

class Worker {
 public:
  Worker(Link& link, const std::filesystem::path& model, EngineOptions options)
      : link_(link),
        runtime_(model, std::move(options)),
        backend_(*runtime_.backend),
        store_(runtime_.store),
        shape_(ExpertShapeOf(runtime_.checkpoint.config)),
        scratch_floats_(backend_.tile_rows() * (shape_.use_scratch_floats() + shape_.io_width)),
        scratch_(backend_, scratch_floats_),
        memory_(runtime_, {kOverheadBytes + scratch_floats_ * sizeof(float) +
                           backend_.OverheadBytes(scratch_floats_ * sizeof(float))}),
        wake_scope_(link, [this] { store_.reader().Wake(); }) {}

  void Serve(const std::string& version) {
    link_.KeepAlive(0);
    Hello hello = Hello::Of(version, runtime_.checkpoint, store_, [this] { link_.KeepAlive(0); });
    hello.SetArithmetic(backend_.info());
    before_work_ = ProgressSoFar();
    const MemorySize room = claim_.emplace(memory_.budget()).room();
    // Several passes may be open at once.
    hello.max_rows =
        LargestThatFits(1 << 24, [&](size_t rows) { return (CallSize(rows) * 2).Within(room); });
    if (hello.max_rows == 0)
      Fail(ErrorKind::kMemory,
           "a memory budget of {} is too small for its experts. Raise --memory.",
           FormatSize(memory_.total_bytes()));
    Refit();
    link_.Send(0, hello.Write());
    while (!link_.dismissed()) {
      link_.KeepAlive(0);
      while (const std::optional<Message> message = link_.Receive()) Handle(Fields(message->bytes));
      if (!Step()) store_.reader().AwaitAny(0.05);
    }
  }

 private:
  // Memory for code that has not run yet, stacks, and the heap's small objects.
  static constexpr uint64_t kOverheadBytes = 16'000'000;

  // Returns the memory for a call of `rows` rows: its inputs, and the messages that bring them and
  // carry its results.
  MemorySize CallSize(size_t rows) const {
    const size_t in_messages = rows + std::min(rows * shape_.top_k, 2 * kUsesAhead);
    return backend_.BufferSize(rows, shape_.io_width) +
           MemorySize{.host = in_messages * shape_.io_width * sizeof(float)};
  }

  // Resizes the claim for the open calls. It is not called when a call ends, since the next is
  // usually as large.
  void Refit() {
    MemorySize taken;
    size_t max_rows = 1;
    for (const auto& [number, call] : calls_) {
      taken = taken + CallSize(call.precisions.size());
      max_rows = std::max(max_rows, call.precisions.size());
    }
    const MemorySize room = claim_->room();
    memory_.Resize(*claim_, {std::min(taken.host, room.host), std::min(taken.device, room.device)},
                   max_rows);
  }

  void Handle(Fields fields) {
    const auto kind = fields.One<Kind>();
    if (kind == Kind::kOwn) return store_.experts().Own(fields.One<SpotRange>());
    if (kind == Kind::kPrefetch) {
      const auto layer = fields.One<size_t>(), rows = fields.One<size_t>();
      if (store_.options().prefetch)
        store_.experts().Prefetch(layer, rows, fields.Many<uint32_t>());
      return;
    }
    const auto number = fields.One<uint64_t>();
    if (kind == Kind::kRoute) return Begin(number, fields);
    const auto call = calls_.find(number);
    if (call == calls_.end()) return;  // The call has already finished.
    if (kind == Kind::kInputs) TakeInputs(call->second, fields);
    if (kind == Kind::kAllow) call->second.allowed = fields.One<size_t>();
    if (kind == Kind::kCancel) calls_.erase(call);
  }

  void Begin(uint64_t number, Fields& fields) {
    const auto layer = fields.One<size_t>();
    Call& call = calls_[number];
    call.precisions = fields.Copy<Precision>();
    const Routing routing = {.rows = fields.Copy<uint32_t>(),
                             .experts = fields.Copy<uint32_t>(),
                             .sequences = fields.Copy<size_t>()};
    Refit();
    call.runner.emplace(backend_, store_.experts(), shape_, layer, routing, call.precisions);
    call.rows_missing = call.precisions.size();
    call.inputs = backend_.Allocate(call.rows_missing, shape_.io_width);
    if (call.runner->done()) calls_.erase(number);
  }

  void TakeInputs(Call& call, Fields& fields) {
    const auto first = fields.One<size_t>();
    const std::span<const float> floats = fields.Many<float>();
    backend_.Upload(floats, call.inputs.Rows(first, floats.size() / shape_.io_width));
    call.rows_missing -= floats.size() / shape_.io_width;
  }

  // Returns whether any call made progress. The newest goes first, since the others are paused.
  bool Step() {
    for (auto each = calls_.rbegin(); each != calls_.rend(); ++each) {
      if (each->second.rows_missing > 0 || !Compute(each->first, each->second)) continue;
      if (each->second.runner->done()) calls_.erase(std::next(each).base());
      return true;
    }
    return false;
  }

  // Computes some uses of the experts that have arrived, and sends a message for each expert.
  bool Compute(uint64_t number, Call& call) {
    const Scratch::Scope scope(scratch_);
    const Tensor out = scratch_.Take(backend_.tile_rows(), shape_.io_width);
    size_t taken = 0;
    const std::vector<ExpertRunner::Results> results = call.runner->Step(
        call.inputs, call.allowed, out.rows, scratch_,
        [&](size_t, size_t count) { return out.Rows(std::exchange(taken, taken + count), count); });
    for (const auto& [first, rows] : results) {
      Writer message(Kind::kResults);
      backend_.Download(
          rows,
          message.One(number).One(first).One(ProgressSoFar()).Append<float>(rows.rows * rows.cols));
      link_.Send(0, message.Take());
    }
    return taken > 0;
  }

  Progress ProgressSoFar() {
    Progress progress = {store_.experts().traffic()};
    for (const DriveTraffic& drive : store_.reader().traffic()) {
      progress.drive_bytes += drive.bytes;
      progress.busy_seconds = std::max(progress.busy_seconds, drive.busy_seconds);
    }
    return {progress.experts - before_work_.experts,
            progress.drive_bytes - before_work_.drive_bytes,
            progress.busy_seconds - before_work_.busy_seconds};
  }

  Link& link_;
  Runtime runtime_;
  Backend& backend_;
  Store& store_;
  ExpertShape shape_;
  size_t scratch_floats_;
  Scratch scratch_;
  MemoryPlanner memory_;
  // The memory of the open calls. The expert cache has the rest.
  std::optional<MemoryBudget::Claim> claim_;
  WakeScope wake_scope_;
  Progress before_work_;  // What the handshake's speed test has read.
  std::map<uint64_t, Call> calls_;
};

}  // namespace

void ServeAsWorker(Link& link, const std::filesystem::path& model, EngineOptions options,
                   const std::string& version) {
  // A worker whose machine slept between two requests would fall silent, which ends the whole
  // cluster.
  const StayAwake awake;
  KeepAliveStorage storage(*options.storage, link);
  options.storage = &storage;
  options.on_opening = [&link](std::string_view, double) { link.KeepAlive(0); };
  options.on_starting_backend = [&link] { link.KeepAlive(120); };
  options.store.holds_spine = false;
  options.store.packing = Packing::kOff;
  options.spine = SpineForm::kExact;
  try {
    Worker(link, model, options).Serve(version);
  } catch (const std::exception& error) {
    link.Send(0, Writer(Kind::kFailure).Many(std::string_view(error.what())).Take());
  }
  for (; !link.dismissed(); link.KeepAlive(0))
    std::this_thread::sleep_for(std::chrono::milliseconds(20));
}

}  // namespace sluice::cluster
