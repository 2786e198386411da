// Measures how fast drives read, for planning shares and for diagnostics.
#pragma once

#include <cstddef>
#include <memory>
#include <span>
#include <vector>

#include "os/storage.h"

namespace sluice {

// The files that stand for one drive. At least one must have a page.
using DriveSample = std::vector<std::shared_ptr<const File>>;

// Writes a file of 270 MB in `folder`, to measure its drive by. The file is returned open and
// already unlinked. Throws kIo.
std::shared_ptr<const File> WriteProbe(Storage& storage, const std::filesystem::path& folder);

// Returns the bytes per second that each drive gives for uncached, expert-sized reads at random
// places. All drives are read together for `seconds`, with `depth` reads under way on each. It ends
// sooner once each has given its files a few times over. Throws kIo.
std::vector<double> MeasureDrives(std::span<const DriveSample> drives, double seconds,
                                  size_t depth = 3);

}  // namespace sluice
