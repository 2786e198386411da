#pragma once

#include <cstdlib>

#include <gtest/gtest.h>

#include "backend/cuda/cuda_backend.h"

// Ends the test where there is no GPU: as a skip, or with $SLUICE_REQUIRE_GPU as a failure.
#define SLUICE_NEED_GPU()                                                       \
  if (!::sluice::HasCudaCard()) {                                               \
    ASSERT_EQ(std::getenv("SLUICE_REQUIRE_GPU"), nullptr) << "there is no GPU"; \
    GTEST_SKIP() << "there is no GPU";                                          \
  }
