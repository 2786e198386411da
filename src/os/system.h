#pragma once

#include <cstddef>
#include <cstdint>
#include <filesystem>
#include <string>

// What the operating system says of this process and its machine. Tests pass another `root`.
namespace sluice {

// What this process could still take without swapping or passing a cgroup's limit.
uint64_t AvailableMemoryBytes(const std::filesystem::path& root = "/");

uint64_t InstalledMemoryBytes();
uint64_t SwappedBytes();

// Physical cores that this process may run on, or fewer under a cgroup's quota.
size_t UsableCores(const std::filesystem::path& root = "/");

// Undoes a launcher's binding, for this thread and those that it starts.
void UseAllCores();

std::string CpuName();

// Returns the heap's free pages to the system first, since they would count.
uint64_t ResidentBytes();
uint64_t PeakResidentBytes();
// Of another process; 0 if that cannot be known.
uint64_t ResidentBytesOf(int process);

}  // namespace sluice
