// Resizes images in the way that the model saw them in training.
#pragma once

#include "image/pixels.h"

namespace sluice {

// Resizes bicubically, with the kernel widened by the factor of shrinking. It works horizontally
// and then vertically, rounds to 8 bits in between, and premultiplies colours by their alpha.
Pixels Resized(Pixels from, ImageSize to);

}  // namespace sluice
