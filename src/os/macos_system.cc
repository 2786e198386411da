#include <libproc.h>
#include <mach/mach.h>
#include <sys/resource.h>
#include <sys/sysctl.h>
#include <unistd.h>

#include <algorithm>

#include "base/error.h"
#include "os/system.h"

namespace sluice {
namespace {

// Returns the sysctl value `name`, or zero if there is none.
template <typename T>
T SystemValue(const std::string& name) {
  T value = {};
  size_t size = sizeof(value);
  return sysctlbyname(name.c_str(), &value, &size, nullptr, 0) == 0 ? value : T{};
}

std::string SystemText(const std::string& name) {
  struct Text {
    char characters[256];
  };
  return SystemValue<Text>(name).characters;
}

rusage_info_v4 UsageOf(int process) {
  rusage_info_v4 usage = {};
  proc_pid_rusage(process, RUSAGE_INFO_V4, reinterpret_cast<rusage_info_t*>(&usage));
  return usage;
}

}  // namespace

uint64_t InstalledMemoryBytes() { return SystemValue<uint64_t>("hw.memsize"); }

// Available memory is all but what Activity Monitor counts as used: the programs' own, wired and
// compressed memory.
uint64_t AvailableMemoryBytes(const std::filesystem::path& /*root*/) {
  static const host_t host = mach_host_self();
  const uint64_t installed = InstalledMemoryBytes();
  vm_statistics64_data_t pages = {};
  mach_msg_type_number_t count = HOST_VM_INFO64_COUNT;
  if (host_statistics64(host, HOST_VM_INFO64, reinterpret_cast<host_info64_t>(&pages), &count) !=
      KERN_SUCCESS)
    return installed / 2;
  const uint64_t used = uint64_t{pages.internal_page_count} -
                        std::min(pages.purgeable_count, pages.internal_page_count) +
                        pages.wire_count + pages.compressor_page_count;
  return installed - std::min<uint64_t>(used * vm_kernel_page_size, installed);
}

uint64_t SwappedBytes() { return SystemValue<xsw_usage>("vm.swapusage").xsu_used; }

// Efficiency cores are left out, since one would hold up the others at the end of each matmul.
size_t UsableCores(const std::filesystem::path& /*root*/) {
  int32_t cores = 0;
  for (int32_t level = 0; level < SystemValue<int32_t>("hw.nperflevels"); ++level) {
    const std::string prefix = fmt::format("hw.perflevel{}.", level);
    if (SystemText(prefix + "name") != "Efficiency")
      cores += SystemValue<int32_t>(prefix + "physicalcpu");
  }
  return cores > 0 ? cores : std::max(SystemValue<int32_t>("hw.physicalcpu"), 1);
}

void UseAllCores() {}  // macOS does not bind threads to cores.

// On a Mac no compute thread spins, and the system favours threads that have just woken.
void PreferQuickWakeUps() {}

std::string CpuName() { return SystemText("machdep.cpu.brand_string"); }

// The footprint, unlike the resident size, keeps what has been compressed.
uint64_t ResidentBytesOf(int process) { return UsageOf(process).ri_phys_footprint; }
uint64_t ResidentBytes() { return ResidentBytesOf(getpid()); }
uint64_t PeakResidentBytes() { return UsageOf(getpid()).ri_lifetime_max_phys_footprint; }

}  // namespace sluice
