#pragma once

#include "image/pixels.h"

namespace sluice {

// Bicubic, widened by the factor of shrinking, as the model saw its images in training: across and
// then down, with 8 bits in between, and with colours weighed by their alpha.
Pixels Resized(Pixels from, ImageSize to);

}  // namespace sluice
