#pragma once

#include <algorithm>
#include <map>

#include "base/hash.h"
#include "os/forwarding.h"
#include "weights/drives/read_scheduler.h"
#include "weights/drives/share_plan.h"

namespace sluice::test {

// A file with a name and a size, and no bytes.
class NamedFile final : public ForwardingFile {
 public:
  NamedFile(std::filesystem::path path, uint64_t device)
      : ForwardingFile(nullptr), path_(std::move(path)), device_(device) {}

  const std::filesystem::path& path() const override { return path_; }
  bool remote() const override { return false; }
  uint64_t device() const override { return device_; }

 private:
  std::filesystem::path path_;
  uint64_t device_;
};

// A scheduler on drives that exist only as rates, in a time of their own. Drive 0 has the originals
// of K3-sized experts, and the others the shares that are planned for them.
class DriveSimulation {
 public:
  static constexpr size_t kExperts = 256;
  static constexpr uint64_t kExpertBytes = 4285 * kPageBytes;

  explicit DriveSimulation(std::vector<double> drive_rates, double room_bytes = 1e15)
      : rates(std::move(drive_rates)), free_at_(rates.size()) {
    std::vector<Region> regions;
    regions.reserve(kExperts);
    for (size_t i = 0; i < kExperts; ++i)
      regions.push_back({{i * kExpertBytes, kExpertBytes}, Use::kExpert});
    source_ = std::make_shared<Source>(
        Source{"", std::make_shared<NamedFile>("0/shard", 0), ChunkMap(regions)});
    std::vector<PlannedDrive> drives;
    drives.reserve(rates.size());
    for (const double rate : rates) drives.push_back({rate, room_bytes});
    const Load load = {0, Use::kExpert, kExperts * kExpertBytes, 1};
    const SharePlan plan = PlanShares(drives, {&load, 1});
    for (size_t d = 1; d < rates.size(); ++d) {
      source_->shares.push_back({std::make_shared<Share>(Share{fmt::format("drive-{}", d)}),
                                 std::make_shared<NamedFile>("share", d),
                                 ShareMap(source_->chunks, {plan[0][d]})});
    }
  }

  std::shared_ptr<ReadRequest> Ask(Urgency urgency = Urgency::kNeeded) {
    const PageRead read = {source_, {Scramble(asked_++) % kExperts * kExpertBytes, kExpertBytes}};
    return scheduler.Add({&read, 1}, Pages(kExpertBytes), urgency);
  }

  // Asks for one page of a file whose chunks are single pages, as an expert's scales are.
  std::shared_ptr<ReadRequest> AskForPage() {
    const ByteRange page = {0, kPageBytes};
    const auto source = std::make_shared<Source>(
        Source{"", source_->file, ChunkMap(std::vector<Region>{{page, Use::kExpert}})});
    const PageRead read = {source, page};
    return scheduler.Add({&read, 1}, Pages(kPageBytes), Urgency::kNeeded);
  }

  // Up to the next end of a read, or a twentieth of a second.
  void Step() {
    while (const std::optional<ReadJob> job = scheduler.NextJob(now)) {
      const size_t drive = job->file()->device();
      const auto bytes =
          static_cast<double>(source_->chunks.stripes()[job->stripe].BytesOf(job->chunks));
      if (std::exchange(lose_next_read, false)) continue;
      free_at_[drive] = std::max(free_at_[drive], now) + bytes / rates[drive];
      active_jobs_.emplace(free_at_[drive], *job);
    }
    const bool ends = !active_jobs_.empty() && active_jobs_.begin()->first <= now + 0.05;
    now = ends ? active_jobs_.begin()->first : now + 0.05;
    if (ends) {
      const ReadJob job = active_jobs_.extract(active_jobs_.begin()).mapped();
      scheduler.ReadReturned(job, true, now);
      scheduler.Finished(job, {});
    }
    scheduler.Watch(now);
  }

  void Await(const ReadRequest& request) {
    while (!request.ended()) Step();
  }

  // Bytes a second, over layers that each miss a few experts and wait for all of them.
  double Decode(double seconds, size_t misses = 7) {
    const double start = now;
    double bytes = 0;
    while (now < start + seconds) {
      std::vector<std::shared_ptr<ReadRequest>> requests(misses);
      std::ranges::generate(requests, [&] { return Ask(); });
      for (const auto& request : requests) {
        Await(*request);
        bytes += request->error ? 0 : kExpertBytes;
      }
    }
    return bytes / (now - start);
  }

  ReadScheduler scheduler;
  std::vector<double> rates;
  double now = 0;
  bool lose_next_read = false;

 private:
  std::shared_ptr<Source> source_;
  std::vector<double> free_at_;
  std::multimap<double, ReadJob> active_jobs_;  // By their end.
  uint64_t asked_ = 0;
};

}  // namespace sluice::test
