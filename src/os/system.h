// What the operating system says about the memory and cores of this process and its machine. `root`
// is where /proc and /sys are found, which tests change.
#pragma once

#include <cstddef>
#include <cstdint>
#include <filesystem>
#include <string>

namespace sluice {

// Returns how much more this process could take without swapping or passing a cgroup's limit.
uint64_t AvailableMemoryBytes(const std::filesystem::path& root = "/");

uint64_t InstalledMemoryBytes();
uint64_t SwappedBytes();

// Returns the physical cores that this process may run on, or fewer under a cgroup's quota.
size_t UsableCores(const std::filesystem::path& root = "/");

// Undoes the binding to cores that a launcher such as mpirun has set, for this thread and those
// that it starts.
void UseAllCores();

// Asks that this thread, which mostly sleeps, gets a core as soon as it wakes, even if all
// are busy. Otherwise it may wait for a millisecond or more.
void PreferQuickWakeUps();

std::string CpuName();

// Returns this process's resident memory. It first gives the heap's free pages back to the system,
// since they would count.
uint64_t ResidentBytes();
uint64_t PeakResidentBytes();
// Returns the resident memory of the process with that id, or 0 if that cannot be known.
uint64_t ResidentBytesOf(int process);

}  // namespace sluice
