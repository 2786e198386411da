// Checked reads for weights that do not come through a Reader, such as a vision tower's or a
// drafter's.
#pragma once

#include <memory>

#include "os/storage.h"
#include "weights/drives/source.h"

namespace sluice {

// Returns the source's file, with a ReadPages that compares what it reads with the source's
// checksums and throws kIo at a difference. `source` must come from WholeFileSource.
std::shared_ptr<const File> CheckedFile(std::shared_ptr<const Source> source);

}  // namespace sluice
