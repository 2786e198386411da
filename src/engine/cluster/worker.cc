#include "engine/cluster/worker.h"

#include <algorithm>
#include <map>
#include <thread>

#include "backend/offload/device.h"
#include "base/bisect.h"
#include "base/units.h"
#include "engine/cluster/hello.h"
#include "engine/setup.h"
#include "model/decoder.h"
#include "os/forwarding.h"
#include "os/stay_awake.h"
#include "os/system.h"

namespace sluice::cluster {
namespace {

StoreOptions WithoutSpine(StoreOptions options) {
  options.holds_spine = false;
  options.packing = Packing::kOff;
  return options;
}

// A start that hangs falls silent, and one that is only slow does not.
class PulsingStorage final : public ForwardingStorage {
 public:
  PulsingStorage(Storage& storage, Link& link) : ForwardingStorage(storage), link_(link) {}

  std::unique_ptr<File> Open(const std::filesystem::path& path) override {
    link_.Pulse(0);
    return ForwardingStorage::Open(path);
  }

 private:
  Link& link_;
};

std::unique_ptr<Backend> StartBackend(EngineOptions& options, Link& link) {
  link.Pulse(120);  // A GPU's driver may have to compile the kernels.
  std::unique_ptr<Backend> backend = MakeBackend(options);
  link.Pulse(0);
  return backend;
}

// This rank's part of one errand.
struct Task {
  std::vector<Precision> precisions;  // Of each row.
  std::vector<uint32_t> rows;         // Of each use.
  std::vector<ExpertUses> experts;    // Its own, as `request` counts them.
  std::optional<ExpertRequest> request;
  Buffer inputs;
  size_t rows_missing = 0;
  size_t allowed = kUsesAhead;
  size_t first_open = 0;  // Of the experts.
};

class Worker {
 public:
  Worker(Link& link, const std::filesystem::path& model, EngineOptions& options)
      : link_(link),
        files_(CheckedModel::Open(model, OpenOptionsOf(options))),
        checkpoint_(files_->checkpoint()),
        shape_(decoder::ExpertShapeOf(checkpoint_.config)),
        backend_(StartBackend(options, link)),
        memory_bytes_(ClaimBudget(options, checkpoint_, claim_)),
        store_(decoder::MakeCatalog(checkpoint_),
               WithoutSpine(StoreOptionsOf(checkpoint_, options)),
               StoreSettingOf(files_->State(), options, *backend_, files_->shards())),
        scratch_floats_(backend_->tile_rows() * (shape_.use_scratch_floats() + shape_.io_width)),
        scratch_(*backend_, scratch_floats_),
        news_(link, [this] { store_.reader().Wake(); }) {
    WarnOfSlowReads(checkpoint_, options);
  }

  void Serve(const std::string& version) {
    Hello hello = Hello::Of(version, checkpoint_, store_, [this] { link_.Pulse(0); });
    hello.has_gpu = backend_->device() != nullptr;
    before_work_ = ProgressSoFar();
    MeasureRoom();
    // Several passes may be open at once.
    hello.max_rows =
        LargestThatFits(1 << 24, [&](size_t rows) { return (TaskSize(rows) * 2).Within(room_); });
    if (hello.max_rows == 0)
      Fail(ErrorKind::kMemory,
           "a memory budget of {} is too small for its experts. Raise --memory.",
           FormatSize(memory_bytes_));
    Refit();
    link_.Send(0, hello.Write());
    while (!link_.dismissed()) {
      link_.Pulse(0);
      while (const std::optional<Message> message = link_.Receive()) Obey(Fields(message->bytes));
      if (!Step()) store_.reader().AwaitAny(0.05);
    }
  }

 private:
  void MeasureRoom() {
    constexpr uint64_t kLooseBytes = 16'000'000;
    const uint64_t scratch_bytes = scratch_floats_ * sizeof(float);
    const uint64_t fixed = ResidentBytes() + kLooseBytes + scratch_bytes +
                           backend_->OverheadBytes(scratch_bytes) + store_.min_bytes();
    room_.host = memory_bytes_ - std::min(fixed, memory_bytes_);
    if (const Device* device = backend_->device()) {
      const uint64_t used = device->used_bytes() + device->PinFootprint(memory_bytes_);
      room_.device = device->budget_bytes() - std::min(used, device->budget_bytes());
    }
  }

  // Its inputs, and the letters that bring them and take its results.
  MemorySize TaskSize(size_t rows) const {
    const size_t in_messages = rows + std::min(rows * shape_.top_k, 2 * kUsesAhead);
    return backend_->BufferSize(rows, shape_.io_width) +
           MemorySize{.host = in_messages * shape_.io_width * sizeof(float)};
  }

  // Not called as tasks end, since the next is usually as large.
  void Refit() {
    MemorySize taken;
    size_t max_rows = 1;
    for (const auto& [number, task] : tasks_) {
      taken = taken + TaskSize(task.precisions.size());
      max_rows = std::max(max_rows, task.precisions.size());
    }
    store_.Fit(Larger(room_, taken) - taken + MemorySize{.host = store_.min_bytes()},
               {max_rows * shape_.top_k});
  }

  void Obey(Fields fields) {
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
    const auto task = tasks_.find(number);
    if (task == tasks_.end()) return;  // It is done.
    if (kind == Kind::kInputs) TakeInputs(task->second, fields);
    if (kind == Kind::kAllow) task->second.allowed = fields.One<size_t>();
    if (kind == Kind::kCancel) tasks_.erase(task);
  }

  void Begin(uint64_t number, Fields& fields) {
    ExpertCache& cache = store_.experts();
    const auto layer = fields.One<size_t>();
    Task& task = tasks_[number];
    task.precisions = fields.Copy<Precision>();
    const Routing routing = {.rows = fields.Copy<uint32_t>(),
                             .experts = fields.Copy<uint32_t>(),
                             .sequences = fields.Copy<size_t>()};
    SortedUses uses = SortByExpert(routing, shape_.top_k, cache.table().at(layer).size());
    task.rows = std::move(uses.rows);
    std::vector<uint32_t> own;
    for (const ExpertUses& each : uses.experts) {
      if (!cache.owns(each.expert)) continue;
      task.experts.push_back(each);
      own.push_back(each.expert);
    }
    Refit();
    task.request.emplace(cache, layer, own);
    cache.Observe(layer, routing.experts, shape_.top_k, routing.sequences);
    task.rows_missing = task.precisions.size();
    task.inputs = backend_->Allocate(task.rows_missing, shape_.io_width);
    if (own.empty()) tasks_.erase(number);
  }

  void TakeInputs(Task& task, Fields& fields) {
    const auto first = fields.One<size_t>();
    const std::span<const float> floats = fields.Many<float>();
    backend_->Upload(floats, task.inputs.Rows(first, floats.size() / shape_.io_width));
    task.rows_missing -= floats.size() / shape_.io_width;
  }

  // Computes some uses of one expert that is there. The newest task goes first: others are paused.
  bool Step() {
    for (auto each = tasks_.rbegin(); each != tasks_.rend(); ++each) {
      Task& task = each->second;
      for (size_t i = task.first_open; task.rows_missing == 0 && i < task.experts.size(); ++i) {
        ExpertUses& uses = task.experts[i];
        if (uses.next == uses.end) continue;
        if (uses.next >= task.allowed) break;
        const std::optional<ExpertMatrices> matrices = task.request->Get(i);
        if (!matrices) continue;
        uses.next += Compute(each->first, task, uses, *matrices);
        if (uses.next == uses.end) task.request->Release(i);
        while (task.first_open < task.experts.size() &&
               task.experts[task.first_open].next == task.experts[task.first_open].end)
          ++task.first_open;
        if (task.first_open == task.experts.size()) tasks_.erase(std::next(each).base());
        return true;
      }
    }
    return false;
  }

  // Sends the results, and returns how many.
  size_t Compute(uint64_t number, const Task& task, const ExpertUses& uses,
                 const ExpertMatrices& matrices) {
    const size_t left = std::min(uses.end, task.allowed) - uses.next;
    const std::span<const uint32_t> rows(&task.rows[uses.next],
                                         DivideUp(left, DivideUp(left, backend_->tile_rows())));
    const Scratch::Scope scope(scratch_);
    const auto take = [&](size_t cols) { return scratch_.Take(rows.size(), cols); };
    const Tensor in = take(shape_.io_width), out = take(shape_.io_width);
    std::vector<FeedForward> parts;
    AddFeedForwards(matrices, rows, task.precisions, in, out, parts);
    backend_->GatherRows(task.inputs, rows, in);
    backend_->FeedForwards(
        {parts, shape_.limits, take(shape_.inner_width), take(shape_.inner_width)});
    Writer message(Kind::kResults);
    backend_->Download(
        out,
        message.One(number).One(uses.next).One(ProgressSoFar()).Room<float>(out.rows * out.cols));
    link_.Send(0, message.Take());
    return rows.size();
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
  std::unique_ptr<CheckedModel> files_;
  const Checkpoint& checkpoint_;
  ExpertShape shape_;
  std::unique_ptr<Backend> backend_;
  std::optional<MemoryClaim> claim_;
  uint64_t memory_bytes_;
  Store store_;
  size_t scratch_floats_;
  Scratch scratch_;
  NewsScope news_;
  Progress before_work_;  // From timing the drives.
  MemorySize room_;       // For tasks, and for the cache.
  std::map<uint64_t, Task> tasks_;
};

}  // namespace

void ServeAsWorker(Link& link, const std::filesystem::path& model, EngineOptions options,
                   const std::string& version) {
  // A member that slept between two requests would fall silent, which ends the whole cluster.
  const StayAwake awake;
  PulsingStorage storage(*options.storage, link);
  options.storage = &storage;
  options.on_opening = [&link](std::string_view, double) { link.Pulse(0); };
  try {
    Worker(link, model, options).Serve(version);
  } catch (const std::exception& error) {
    link.Send(0, Writer(Kind::kFailure).Many(std::string_view(error.what())).Take());
  }
  for (; !link.dismissed(); link.Pulse(0))
    std::this_thread::sleep_for(std::chrono::milliseconds(20));
}

}  // namespace sluice::cluster
