// The operations of backend/mixing.h, and those on parts of rows, against plain loops.

#include <algorithm>
#include <numeric>

#include "backend/fixture.h"

namespace sluice::test {
namespace {

TEST(Mixing, StreamsAreWeightedSumsOfStreams) {
  std::mt19937 random(1);
  for (const size_t width : {1, 37, 3000}) {
    const Table x = RandomTable(random, 3, 3 * width), weights = RandomTable(random, 3, 6);
    const Table before = RandomTable(random, 3, 2 * width);
    for (const bool accumulate : {false, true}) {
      const Table out = OnEveryBackend([&](Machine& device) {
        const Tensor sum = device.Put(before);
        device->MixStreams({device.Put(x), device.Put(weights), sum, width, 0.3f, accumulate});
        return sum;
      });
      const auto expected = [&](size_t r, size_t c) {
        double sum = accumulate ? before(r, c) : 0;
        for (size_t i = 0; i < 3; ++i)
          sum += 0.3 * weights(r, c / width * 3 + i) * x(r, i * width + c % width);
        return sum;
      };
      ExpectClose(out, expected, 1e-6);
    }
  }
}

TEST(Mixing, DotProductsTakeSharedVectorsOrEachRowsOwn) {
  std::mt19937 random(2);
  for (const size_t cols : {5, 512, 1700, 17000}) {
    const Table x = RandomTable(random, 3, cols), vectors = RandomTable(random, 4, cols, 0.02f);
    for (const size_t step : {0, 1}) {
      const Table out = OnEveryBackend([&](Machine& device) {
        const Tensor dots = device.Empty(3, 2);
        device->DotProducts({device.Put(x), device.Put(vectors), dots, step});
        return dots;
      });
      const auto expected = [&](size_t r, size_t j) {
        double sum = 0;
        for (size_t c = 0; c < cols; ++c) sum += x(r, c) * vectors(r * step + j, c);
        return sum;
      };
      ExpectClose(out, expected, 2e-6);
    }
  }
}

// Returns one row's weights of a hyper-connection between `n` streams, from their logits `z`.
std::vector<double> PlainStreamWeights(std::vector<double> z, size_t n, size_t iterations,
                                       double epsilon) {
  for (size_t i = 0; i < std::min(2 * n, z.size()); ++i)
    z[i] = i < n ? 1 / (1 + std::exp(-z[i])) + epsilon : 2 / (1 + std::exp(-z[i]));
  if (z.size() == n) return z;
  std::vector<double> matrix(z.begin() + static_cast<ptrdiff_t>(2 * n), z.end());
  const auto normalize = [&](bool rows, double extra) {
    std::vector sums(n, extra);
    for (size_t i = 0; i < n * n; ++i) sums[rows ? i / n : i % n] += matrix[i];
    for (size_t i = 0; i < n * n; ++i) matrix[i] /= sums[rows ? i / n : i % n];
  };
  for (double& cell : matrix) cell = std::exp(cell);
  normalize(true, 0);
  for (double& cell : matrix) cell += epsilon;
  for (size_t turn = 1; turn < 2 * iterations; ++turn) normalize(turn % 2 == 0, epsilon);
  for (size_t i = 0; i < n * n; ++i) z[2 * n + i % n * n + i / n] = matrix[i];
  return z;
}

TEST(Mixing, StreamWeightsFollowSinkhorn) {
  std::mt19937 random(3);
  for (const size_t n : {1, 4, 5, 16}) {
    for (const size_t cols : {n, (2 + n) * n}) {
      const Table logits = RandomTable(random, 3, cols, 2), vectors = RandomTable(random, 2, cols);
      const Table out = OnEveryBackend([&](Machine& device) {
        const Tensor weights = device.Put(logits), both = device.Put(vectors);
        device->StreamWeights({weights, both.Rows(0, 1), both.Rows(1, 1), n, 3, 0.01f});
        return weights;
      });
      std::vector<std::vector<double>> expected;
      for (size_t r = 0; r < logits.rows; ++r) {
        std::vector<double> z(cols);
        for (size_t c = 0; c < cols; ++c) z[c] = logits(r, c) * vectors(0, c) + vectors(1, c);
        expected.push_back(PlainStreamWeights(z, n, 3, 0.01));
      }
      ExpectClose(
          out, [&](size_t r, size_t c) { return expected[r][c]; }, 1e-6);
    }
  }
}

TEST(Mixing, PoolingTakesEachGroupAndPerhapsTheOneBefore) {
  constexpr size_t kWidth = 21, kGroups = 3, kPlaces = 5;
  std::mt19937 random(4);
  for (const auto& setup : {std::pair<size_t, size_t>(1, 0), {2, 0}, {2, 1}}) {
    const size_t cols = setup.first * kWidth, lead = setup.second;
    const Table in = RandomTable(random, (lead + kGroups) * kPlaces, 2 * cols, 2);
    const Table bias = RandomTable(random, kPlaces, cols);
    const Table out = OnEveryBackend([&](Machine& device) {
      const Tensor pooled = device.Empty(kGroups, kWidth);
      device->Pool({device.Put(in), device.Put(bias), pooled});
      return pooled;
    });
    const auto expected = [&](size_t group, size_t c) {
      double sum = 0, total = 0;
      for (size_t row = 0; row < in.rows; ++row) {
        const bool own = row / kPlaces == lead + group;
        if (!own && (cols == kWidth || row / kPlaces + 1 != lead + group)) continue;
        const size_t col = own ? cols - kWidth + c : c;
        const double weight = std::exp(in(row, cols + col) + bias(row % kPlaces, col));
        sum += weight * in(row, col);
        total += weight;
      }
      return sum / total;
    };
    ExpectClose(out, expected, 2e-6);
  }
}

TEST(Mixing, ColumnsAreGatheredOrZero) {
  const Table out = OnEveryBackend([&](Machine& device) {
    const Tensor to = device.Put({2, 4, std::vector(8, 9.0f)});
    device->GatherColumns(device.Put({2, 3, {1, 2, 3, 4, 5, 6}}), device.Put({1, 4, {2, -1, 0, 2}}),
                          to);
    return to;
  });
  EXPECT_EQ(out.values, (std::vector<float>{3, 0, 1, 3, 6, 0, 4, 6}));
}

}  // namespace
}  // namespace sluice::test
