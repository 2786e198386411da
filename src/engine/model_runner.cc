#include "engine/model_runner.h"

#include "os/staged_read.h"

namespace sluice {
namespace {

// A step is long enough for matmuls at full speed, and short enough to stop within a second.
constexpr double kStepSeconds = 0.4;
// A brief step has the work of so many rows in all layers, but is not shorter than this.
constexpr double kBriefStepRows = 32, kMinStepSeconds = 0.015;
constexpr double kPollSeconds = 0.05;

double RowFlops(const Model& model) {
  double flops = 0;
  for (const Stage& stage : model.stages) flops += stage.cost.flops;
  return flops;
}

}  // namespace

const VisionCheckpoint& ModelRunner::vision() {
  return vision_ ? *vision_ : vision_.emplace(runtime_.files->OpenVision());
}

PhaseStats ModelRunner::Totals() const {
  PhaseStats totals = {age_.seconds(),
                       store_.reader().waited_seconds(),
                       /*passes=*/0,
                       flops_,
                       store_.spine().bytes_read(),
                       store_.experts().traffic(),
                       backend().traffic(),
                       store_.reader().traffic(),
                       backend().counters(),
                       StagedBytes()};
  if (model_.peers != nullptr) model_.peers->AddTraffic(totals.experts, totals.drives);
  return totals;
}

RouteShape ModelRunner::route_shape() const {
  return {model_.moe_layers, checkpoint().config.moe.experts, checkpoint().config.moe.top_k};
}

Precision ModelRunner::prompt_precision() const {
  return runtime_.options.strict ? Precision::kFloat32 : backend().info().prompt_precision;
}

bool ModelRunner::WriteSpine(const Watcher& watcher) {
  return Repeat(Task::kPacking, watcher, [&] { return store_.WriteSpine(); });
}

bool ModelRunner::Load(const Watcher& watcher) {
  if (!WriteSpine(watcher)) return false;
  if (!Repeat(Task::kSpine, watcher, [&] { return store_.LoadSpine(); })) return false;
  if (!runtime_.options.preload_experts || preloaded_) return true;
  preloaded_ = Preload(watcher);
  return preloaded_;
}

bool ModelRunner::Repeat(Task task, const Watcher& watcher,
                         const std::function<Spine::Progress()>& step) {
  for (Spine::Progress progress = step(); !progress.done; progress = step()) {
    watcher.progress(task, progress.fraction_done);
    if (watcher.stop_requested()) return false;
    if (progress.waiting) store_.reader().AwaitAny(kPollSeconds);
  }
  return true;
}

bool ModelRunner::Preload(const Watcher& watcher) {
  std::vector<std::vector<uint32_t>> experts;
  size_t room = store_.experts().capacity();
  for (const auto& layer : store_.experts().table()) {
    std::vector<uint32_t>& first = experts.emplace_back();
    for (uint32_t expert = 0; expert < layer.size() && first.size() < room; ++expert) {
      if (store_.experts().owns(expert)) first.push_back(expert);
    }
    room -= first.size();
  }
  return LoadExperts(experts, watcher);
}

bool ModelRunner::LoadExperts(std::span<const std::vector<uint32_t>> experts,
                              const Watcher& watcher) {
  double loaded = 0, all = 0;
  for (const std::vector<uint32_t>& layer : experts) all += static_cast<double>(layer.size());
  for (size_t layer = 0; layer < experts.size(); ++layer) {
    ExpertRequest request(store_.experts(), layer, experts[layer]);
    for (size_t i = 0; i < experts[layer].size();) {
      watcher.progress(Task::kExperts, (loaded + static_cast<double>(i)) / all);
      if (watcher.stop_requested()) return false;
      request.Get(i) ? request.Release(i++) : store_.reader().AwaitAny(kPollSeconds);
    }
    loaded += static_cast<double>(experts[layer].size());
  }
  return true;
}

bool ModelRunner::Step(Pass& pass, bool brief) {
  bool worked = false;
  Pace([&](double flops) {
    if (brief)
      flops = std::clamp(kBriefStepRows * RowFlops(model_), flops * kMinStepSeconds / kStepSeconds,
                         flops);
    const double before = pass.flops_done();
    worked = pass.Step(flops);
    return pass.flops_done() - before;
  });
  if (!worked) {
    backend().Flush();
    store_.reader().AwaitAny(kPollSeconds);
  }
  if (pass.done()) store_.reader().Report();
  return worked;
}

double ModelRunner::Pace(const std::function<double(double)>& work) {
  const Stopwatch watch;
  const double flops = work(kStepSeconds * recent_flops_ / recent_seconds_);
  if (flops <= 0) return 0;
  const double seconds = watch.seconds(), kept = std::exp(-seconds / kStepSeconds);
  recent_flops_ = kept * recent_flops_ + flops;
  recent_seconds_ = kept * recent_seconds_ + seconds;
  flops_ += flops;
  return flops;
}

}  // namespace sluice
