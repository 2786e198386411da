#include "cli/shared/bench_results.h"

#include <algorithm>
#include <utility>

#include "base/units.h"
#include "cli/shared/console.h"
#include "cli/shared/report.h"
#include "os/system.h"

namespace sluice::cli {

void BenchResults::Add(const std::string& key, Values values, const std::string& line) {
  json_[key] = std::move(values);
  Show(key, line);
}

void BenchResults::Append(const std::string& key, Values values, const std::string& line) {
  json_[key].push_back(std::move(values));
  Show(key, line);
}

void BenchResults::Show(const std::string& key, const std::string& line) const {
  if (!as_json_) Print(fmt::format("{:<8} {}\n", key, line));
}

void BenchResults::Finish() const {
  if (as_json_) PrintJson(json_);
}

void BenchResults::AddMachine(const MachineLimits& machine) {
  Add("machine",
      {{"processor", CpuName()},
       {"backend", machine.backend},
       {"memory_bytes_per_second", machine.memory_bytes_per_second},
       {"peak_flops", machine.peak_flops}},
      fmt::format("{}; {}: memory {:.1f} GB/s, {:.0f} GFLOP/s", CpuName(), machine.backend,
                  machine.memory_bytes_per_second / 1e9, machine.peak_flops / 1e9));
  if (!machine.gpu) return;
  const auto [memory, pcie, flops] = *machine.gpu;
  Add("gpu",
      {{"memory_bytes_per_second", memory}, {"link_bytes_per_second", pcie}, {"flops", flops}},
      fmt::format("memory {:.0f} GB/s, PCIe {:.1f} GB/s, {:.0f} TFLOP/s in prefill", memory / 1e9,
                  pcie / 1e9, flops / 1e12));
}

void BenchResults::AddDecode(const std::string& key, const DecodeResult& r) {
  const double of_limit = r.floor_seconds / r.seconds;
  std::string source = r.read_bytes == 0 ? "all from memory" : FormatSize(r.read_bytes) + " read";
  if (r.drive_bytes_per_second != 0) {
    source += fmt::format(
        " from drives that give {:.2f} GB/s ({:.2f} while busy), waiting {:.1f} ms",
        r.drive_bytes_per_second / 1e9, r.busy_bytes_per_second / 1e9, r.waiting_seconds * 1e3);
  }
  if (r.wasted_bytes != 0)
    source += fmt::format("; {} prefetched in vain", FormatSize(r.wasted_bytes));
  if (const auto [sent, on_cpu] = r.host_weights; sent + on_cpu > 0) {
    source += fmt::format("; {} sent to the GPU, {} left to the CPU", FormatSize(sent),
                          FormatSize(on_cpu));
  }
  Add(key,
      {{"seconds_per_token", r.seconds},
       {"floor_seconds", r.floor_seconds},
       {"waiting_seconds", r.waiting_seconds},
       {"share_of_limit", of_limit},
       {"weight_bytes_per_token", r.weight_bytes},
       {"read_bytes_per_token", r.read_bytes},
       {"wasted_bytes_per_token", r.wasted_bytes},
       {"drive_bytes_per_second", r.drive_bytes_per_second},
       {"busy_bytes_per_second", r.busy_bytes_per_second}},
      fmt::format("{:.2f} tokens/s: {:.1f} ms a token, floor {:.1f} ms ({:.0f}% of the "
                  "limit); {} a token, {}",
                  1 / r.seconds, r.seconds * 1e3, r.floor_seconds * 1e3, 100 * of_limit,
                  FormatSize(r.weight_bytes), source));
}

void BenchResults::AddPrefill(const std::string& key, const PrefillResult& r,
                              const MachineLimits& machine, double drive_rate) {
  const double rate = r.flops / r.seconds;
  const double read_seconds = drive_rate == 0 ? 0 : static_cast<double>(r.read_bytes) / drive_rate;
  const double peak = machine.gpu ? machine.gpu->flops : machine.peak_flops;
  const double pcie_seconds =
      machine.gpu ? static_cast<double>(r.sent_bytes) / machine.gpu->pcie_bytes_per_second : 0;
  const double floor_seconds = std::max({r.flops / peak, read_seconds, pcie_seconds});
  const std::string drive_use =
      drive_rate == 0 ? ""
                      : fmt::format(" ({:.1f}% of the drives' sum), waiting {:.2f} s",
                                    100 * read_seconds / r.seconds, r.waiting_seconds);
  Add(key,
      {{"tokens", r.tokens},
       {"seconds", r.seconds},
       {"floor_seconds", floor_seconds},
       {"waiting_seconds", r.waiting_seconds},
       {"flops_per_second", rate},
       {"peak_flops", peak},
       {"read_bytes", r.read_bytes}},
      fmt::format("{:.1f} tokens/s: {} tokens in {:.2f} s, floor {:.2f} s; {:.0f} GFLOP/s "
                  "({:.0f}% of the peak), {} read{}",
                  static_cast<double>(r.tokens) / r.seconds, r.tokens, r.seconds, floor_seconds,
                  rate / 1e9, 100 * rate / peak, FormatSize(r.read_bytes), drive_use));
}

void BenchResults::AddBatch(const BatchResult& r, double first_rate) {
  const double rate = r.tokens_per_second();
  const ExpertTraffic& experts = r.decode.experts;
  const uint64_t read_bytes = (experts.bytes_read + r.decode.spine_bytes) / r.tokens;
  const double hits = static_cast<double>(experts.hits) /
                      std::max(static_cast<double>(experts.hits + experts.misses), 1.0);
  Append("batch",
         {{"sequences", r.sequences},
          {"tokens_per_second", rate},
          {"speedup", rate / first_rate},
          {"passes", r.decode.passes},
          {"tokens", r.tokens},
          {"read_bytes_per_token", read_bytes},
          {"hit_rate", hits},
          {"prompt_seconds", r.prefill.seconds},
          {"prompt_expert_bytes", r.prefill.experts.bytes_read}},
         fmt::format("{:>3} sequences: {:.2f} tokens/s ({:.2f} times), {} tokens in {} passes, "
                     "{} read a token, {:.0f}% hits, waiting {:.0f}%; "
                     "new prompts took {:.1f} s and {} of experts",
                     r.sequences, rate, rate / first_rate, r.tokens, r.decode.passes,
                     FormatSize(read_bytes), 100 * hits,
                     100 * r.decode.waiting_seconds / r.decode.seconds, r.prefill.seconds,
                     FormatSize(r.prefill.experts.bytes_read)));
}

void BenchResults::AddRows(size_t count, const DecodeResult& rows, const DecodeResult& one_row) {
  Add("rows",
      {{"rows", count}, {"seconds", rows.seconds}, {"factor", rows.seconds / one_row.seconds}},
      fmt::format("{} rows through the spine: {:.1f} ms, {:.2f} times as long as one row", count,
                  rows.seconds * 1e3, rows.seconds / one_row.seconds));
}

void BenchResults::AddDrafts(const DraftResults& all) {
  for (const auto& [name, r] :
       {std::pair("none", all.plain), {"right", all.right}, {"wrong", all.wrong}}) {
    Append("drafts",
           {{"drafts", name},
            {"seconds_per_token", r.seconds},
            {"speedup", r.speedup},
            {"drafted_tokens", r.drafted},
            {"accepted_tokens", r.accepted}},
           fmt::format("{:<5} {:.2f} tokens/s ({:.3f} times), {} of {} drafts right", name,
                       1 / r.seconds, r.speedup, r.accepted, r.drafted));
  }
}

void BenchResults::AddBusy(const std::string& key, const std::map<std::string, double>& busy) {
  json_[key]["busy"] = busy;
  std::string line;
  for (const auto& [track, fraction] : busy)
    line += fmt::format("{}{} {:.0f}%", line.empty() ? "" : ", ", track, 100 * fraction);
  Show("timeline", "busy: " + line);
}

}  // namespace sluice::cli
