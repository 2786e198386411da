#pragma once

#include <cstddef>
#include <memory>
#include <span>
#include <vector>

#include "os/storage.h"

namespace sluice {

// The files that stand for one drive. At least one must have a page.
using DriveSample = std::vector<std::shared_ptr<const File>>;

// A file of 270 MB to measure by. It stays open, and has no name. Throws kIo.
std::shared_ptr<const File> WriteProbe(Storage& storage, const std::filesystem::path& folder);

// Bytes a second that each drive gives of uncached, expert-sized reads at random places, while all
// are read together. Ends sooner once each has given its files a few times over. Throws kIo.
std::vector<double> MeasureDrives(std::span<const DriveSample> drives, double seconds,
                                  size_t depth = 3);

}  // namespace sluice
