#include <malloc.h>
#include <sched.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <algorithm>
#include <cstring>
#include <fstream>
#include <limits>
#include <map>
#include <optional>
#include <set>
#include <sstream>
#include <thread>
#include <vector>

#include "base/error.h"
#include "base/rounding.h"
#include "os/system.h"

namespace sluice {
namespace {

namespace fs = std::filesystem;

// Returns what follows `key` on the first line of `file` that starts with it.
std::string After(const fs::path& file, std::string_view key) {
  std::ifstream in(file);
  for (std::string line; std::getline(in, line);) {
    if (line.starts_with(key)) return line.substr(key.size());
  }
  return "";
}

// Returns nothing for "max" and "-1" too, which mean no limit.
std::optional<uint64_t> ToNumber(const std::string& text) {
  char* end = nullptr;
  const int64_t number = std::strtoll(text.c_str(), &end, 10);
  if (end == text.c_str() || number < 0) return std::nullopt;
  return number;
}

std::optional<uint64_t> Number(const fs::path& file, std::string_view key = "") {
  return ToNumber(After(file, key));
}

// Returns this process's cgroups for `controller`, of version 1 and 2, with all their ancestors:
// any of them may hold the limit, and in a container only the topmost may exist.
std::vector<fs::path> CgroupFolders(const fs::path& root, const std::string& controller) {
  std::vector<fs::path> folders;
  std::ifstream in(root / "proc/self/cgroup");
  for (std::string id, names, path;
       std::getline(in, id, ':') && std::getline(in, names, ':') && std::getline(in, path);) {
    if (!names.empty() && ("," + names + ",").find("," + controller + ",") == std::string::npos) {
      continue;
    }
    folders.push_back(root / "sys/fs/cgroup" / (names.empty() ? "" : controller));
    for (const fs::path& part : fs::path(path).relative_path()) {
      folders.push_back(folders.back() / part);
    }
  }
  return folders;
}

struct MemoryFiles {
  const char* limit;
  const char* usage;
  const char* stat_prefix;
};

constexpr MemoryFiles kMemoryFiles[] = {
    {"memory.max", "memory.current", ""},
    {"memory.high", "memory.current", ""},
    {"memory.limit_in_bytes", "memory.usage_in_bytes", "total_"},
};

// ZFS keeps its cache, the ARC, outside the page cache, so MemAvailable counts it as used. Under
// pressure ZFS frees the buffers that are evictable, but keeps the ARC at c_min or more.
uint64_t ShrinkableArcBytes(const fs::path& root) {
  std::ifstream in(root / "proc/spl/kstat/zfs/arcstats");
  std::map<std::string, uint64_t> stats;
  for (std::string line; std::getline(in, line);) {
    std::string name, type;
    if (uint64_t value = 0; std::istringstream(line) >> name >> type >> value) stats[name] = value;
  }
  const uint64_t evictable = stats["mru_evictable_data"] + stats["mru_evictable_metadata"] +
                             stats["mfu_evictable_data"] + stats["mfu_evictable_metadata"];
  return std::min(evictable, stats["size"] - std::min(stats["c_min"], stats["size"]));
}

size_t PhysicalCores(const fs::path& root) {
  cpu_set_t allowed;
  if (sched_getaffinity(0, sizeof(allowed), &allowed) != 0) {
    return std::thread::hardware_concurrency();
  }
  std::set<uint64_t> cores;
  for (size_t cpu = 0; cpu < CPU_SETSIZE; ++cpu) {
    if (!CPU_ISSET(cpu, &allowed)) continue;
    const auto siblings = fmt::format("sys/devices/system/cpu/cpu{}/topology/core_cpus_list", cpu);
    cores.insert(Number(root / siblings).value_or(cpu));
  }
  return cores.size();
}

}  // namespace

uint64_t AvailableMemoryBytes(const fs::path& root) {
  const std::optional<uint64_t> free_kib = Number(root / "proc/meminfo", "MemAvailable:");
  uint64_t available =
      free_kib ? *free_kib * 1024 + ShrinkableArcBytes(root) : std::numeric_limits<int64_t>::max();
  for (const fs::path& folder : CgroupFolders(root, "memory")) {
    for (const MemoryFiles& files : kMemoryFiles) {
      const std::optional<uint64_t> limit = Number(folder / files.limit);
      if (!limit) continue;
      uint64_t used = Number(folder / files.usage).value_or(0);
      // The page cache counts as used, but the kernel frees it under pressure.
      for (const char* cache : {"active_file ", "inactive_file "}) {
        const std::string key = std::string(files.stat_prefix) + cache;
        used -= std::min(used, Number(folder / "memory.stat", key).value_or(0));
      }
      available = std::min(available, *limit - std::min(used, *limit));
    }
  }
  return available;
}

uint64_t InstalledMemoryBytes() { return Number("/proc/meminfo", "MemTotal:").value_or(0) * 1024; }

uint64_t SwappedBytes() {
  const uint64_t total = Number("/proc/meminfo", "SwapTotal:").value_or(0);
  return (total - std::min(total, Number("/proc/meminfo", "SwapFree:").value_or(0))) * 1024;
}

size_t UsableCores(const fs::path& root) {
  size_t cores = PhysicalCores(root);
  const auto limit = [&](std::optional<uint64_t> quota, std::optional<uint64_t> period) {
    if (quota && period.value_or(0) > 0) cores = std::min(cores, DivideUp(*quota, *period));
  };
  for (const fs::path& folder : CgroupFolders(root, "cpu")) {
    const std::string both = After(folder / "cpu.max", "");
    limit(ToNumber(both), ToNumber(both.substr(both.find(' ') + 1)));
    limit(Number(folder / "cpu.cfs_quota_us"), Number(folder / "cpu.cfs_period_us"));
  }
  return std::max<size_t>(cores, 1);
}

void UseAllCores() {
  cpu_set_t all;
  std::memset(&all, 0xff, sizeof all);
  // The kernel keeps the mask within the cgroup's CPUs. If the call fails, Sluice is only slower.
  sched_setaffinity(0, sizeof all, &all);
}

// Since Linux 6.12 a thread may ask for a short time slice, and then preempts those with longer
// ones. Older kernels ignore it. See sched_setattr(2), for which older C libraries have no header.
void PreferQuickWakeUps() {
  struct {
    uint32_t size, policy;
    uint64_t flags;
    int32_t nice;
    uint32_t priority;
    uint64_t slice_nanoseconds, deadline, period;
  } attributes = {};
  if (syscall(SYS_sched_getattr, 0, &attributes, sizeof(attributes), 0) != 0) return;
  if (attributes.policy != SCHED_OTHER) return;
  attributes.slice_nanoseconds = 100'000;
  syscall(SYS_sched_setattr, 0, &attributes, 0);
}

std::string CpuName() {
  const std::string rest = After("/proc/cpuinfo", "model name");
  if (rest.empty()) return "an unnamed CPU";  // Arm kernels give no model name.
  return rest.substr(std::min(rest.size(), rest.find_first_not_of("\t: ")));
}

uint64_t ResidentBytes() {
#ifdef __GLIBC__
  malloc_trim(0);
#endif
  return Number("/proc/self/status", "VmRSS:").value_or(0) * 1024;
}

uint64_t ResidentBytesOf(int process) {
  return Number(fmt::format("/proc/{}/status", process), "VmRSS:").value_or(0) * 1024;
}

uint64_t PeakResidentBytes() { return Number("/proc/self/status", "VmHWM:").value_or(0) * 1024; }

}  // namespace sluice
