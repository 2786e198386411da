// Prints the rate of OpenBLAS's sgemm on all usable cores, for 512 rows by one of K3's projections.

#include <cblas.h>

#include <algorithm>
#include <vector>

#include <fmt/format.h>

#include "base/hash.h"
#include "base/stopwatch.h"
#include "os/system.h"

namespace {

constexpr int kRows = 512, kOutputs = 12288, kInputs = 7168;

std::vector<float> RandomFloats(size_t count) {
  std::vector<float> floats(count);
  for (size_t i = 0; i < count; ++i) {
    floats[i] = static_cast<float>(sluice::Scramble(i) % 2001) / 1000 - 1;
  }
  return floats;
}

}  // namespace

int main() {
  openblas_set_num_threads(static_cast<int>(sluice::UsableCores()));
  const std::vector<float> x = RandomFloats(size_t{kRows} * kInputs);
  const std::vector<float> weights = RandomFloats(size_t{kOutputs} * kInputs);
  std::vector<float> out(size_t{kRows} * kOutputs);

  // The median of seven runs, in whichever layout of the weights is faster.
  double best = 0;
  for (const CBLAS_TRANSPOSE layout : {CblasTrans, CblasNoTrans}) {
    std::vector<double> rates(7);
    for (double& rate : rates) {
      const sluice::Stopwatch watch;
      cblas_sgemm(CblasRowMajor, CblasNoTrans, layout, kRows, kOutputs, kInputs, 1, x.data(),
                  kInputs, weights.data(), layout == CblasTrans ? kInputs : kOutputs, 0, out.data(),
                  kOutputs);
      rate = 2.0 * kRows * kOutputs * kInputs / watch.seconds();
    }
    std::sort(rates.begin(), rates.end());
    best = std::max(best, rates[rates.size() / 2]);
  }
  fmt::print("{{\"kernel\":\"{}\",\"flops_per_second\":{}}}\n", openblas_get_corename(), best);
}
