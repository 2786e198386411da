#include <algorithm>
#include <limits>
#include <numbers>

#include "backend/fixture.h"

namespace sluice::test {
namespace {

constexpr double kUlp = std::numeric_limits<float>::epsilon();

double Sigmoid(double x) { return 1 / (1 + std::exp(-x)); }

double SumOfSquares(const Table& x, size_t row, size_t first, size_t count) {
  double sum = 0;
  for (size_t col = first; col < first + count; ++col) sum += x(row, col) * x(row, col);
  return sum;
}

double Rms(const Table& x, size_t row, double epsilon) {
  return std::sqrt(SumOfSquares(x, row, 0, x.cols) / static_cast<double>(x.cols) + epsilon);
}

std::vector<double> Softmax(std::vector<double> scores) {
  const double highest = *std::max_element(scores.begin(), scores.end());
  double total = 0;
  for (double& score : scores) total += score = std::exp(score - highest);
  for (double& score : scores) score /= total;
  return scores;
}

// Both signs, from 1e-6 up to 70.
Table Sweep() {
  Table x = {2, 4001, {}};
  for (const float sign : {1.0f, -1.0f}) {
    for (int i = 0; i <= 4000; ++i) x.values.push_back(sign * 1e-6f * std::pow(7e7f, i / 4000.0f));
  }
  return x;
}

Table SigmoidOf(const Table& x) {
  return OnEveryBackend([&](Machine& device) {
    const Tensor tensor = device.Put(x);
    device->Sigmoid(tensor);
    return tensor;
  });
}

TEST(Operations, SigmoidIsWithinFourUlps) {
  const Table x = Sweep();
  ExpectClose(
      SigmoidOf(x), [&](size_t r, size_t c) { return Sigmoid(x(r, c)); }, 4 * kUlp, 0);
}

TEST(Operations, SigmoidSaturatesAndKeepsNan) {
  const Table out = SigmoidOf({1, 5, {1e30f, -1e30f, INFINITY, -INFINITY, NAN}});
  for (const size_t high : {0, 2}) EXPECT_EQ(out(0, high), 1);
  for (const size_t low : {1, 3}) EXPECT_NEAR(out(0, low), 0, 1e-34);
  EXPECT_TRUE(std::isnan(out(0, 4)));
}

TEST(Operations, AClampCutsTheGateAboveAndTheUpBranchOnBothSides) {
  const Table gate = Sweep();
  Table up = Sweep();
  std::rotate(up.values.begin(), up.values.begin() + std::ssize(up.values) / 3, up.values.end());
  const Table out = OnEveryBackend([&](Machine& device) {
    const Tensor tensor = device.Put(gate);
    device->Glu(tensor, device.Put(up), {.clamp = 2});
    return tensor;
  });
  const auto expected = [&](size_t r, size_t c) {
    const double g = std::min(gate(r, c), 2.0);
    return g * Sigmoid(g) * std::clamp(up(r, c), -2.0, 2.0);
  };
  ExpectClose(out, expected, 8 * kUlp, 1e-30);
}

TEST(Operations, SqrtSoftplusKeepsItsPrecisionFarBelowZero) {
  const Table x = Sweep();
  const Table out = OnEveryBackend([&](Machine& device) {
    const Tensor tensor = device.Put(x);
    device->SqrtSoftplus(tensor);
    return tensor;
  });
  ExpectClose(
      out, [&](size_t r, size_t c) { return std::sqrt(std::log1p(std::exp(x(r, c)))); }, 8 * kUlp,
      1e-10);
}

TEST(Operations, GluWithAndWithoutCaps) {
  const Table gate = Sweep();
  Table up = Sweep();
  std::reverse(up.values.begin(), up.values.end());
  const auto cap = [](double x, std::optional<float> c) { return c ? *c * std::tanh(x / *c) : x; };
  for (const GluLimits& limits : {GluLimits{4, 25}, GluLimits{1, {}}, GluLimits{}}) {
    const Table out = OnEveryBackend([&](Machine& device) {
      const Tensor tensor = device.Put(gate);
      device->Glu(tensor, device.Put(up), limits);
      return tensor;
    });
    const auto expected = [&](size_t r, size_t c) {
      return cap(gate(r, c), limits.gate) * Sigmoid(gate(r, c)) * cap(up(r, c), limits.up);
    };
    ExpectClose(out, expected, 8 * kUlp, 0);
  }
}

TEST(Operations, GeluInBothForms) {
  const Table x = Sweep();
  for (const GeluForm form : {GeluForm::kTanh, GeluForm::kErf}) {
    const Table out = OnEveryBackend([&](Machine& device) {
      const Tensor tensor = device.Put(x);
      device->Gelu(tensor, form);
      return tensor;
    });
    const auto expected = [&](size_t r, size_t c) {
      const double u = x(r, c),
                   inner = std::sqrt(2 / std::numbers::pi) * (u + 0.044715 * u * u * u);
      return u / 2 *
             (1 + (form == GeluForm::kErf ? std::erf(u / std::numbers::sqrt2) : std::tanh(inner)));
    };
    // The error is that of the factor, a probability, so it grows with x and not with the result.
    for (size_t r = 0; r < x.rows; ++r) {
      for (size_t c = 0; c < x.cols; ++c)
        ASSERT_NEAR(out(r, c), expected(r, c), 3e-7 * std::abs(x(r, c))) << x(r, c);
    }
  }
}

TEST(Operations, GateAndAdd) {
  std::mt19937 random(1);
  const Table x = RandomTable(random, 300, 37), gate = RandomTable(random, 300, 37);
  const Table out = OnEveryBackend([&](Machine& device) {
    const Tensor tensor = device.Put(x);
    device->SigmoidGate(device.Put(gate), tensor);
    device->Add(device.Put(gate), tensor, 0.25f);
    device->Zero(tensor.Cols(36, 1));
    return tensor;
  });
  const auto expected = [&](size_t r, size_t c) {
    return c == 36 ? 0 : x(r, c) * Sigmoid(gate(r, c)) + gate(r, c) / 4;
  };
  ExpectClose(out, expected, 4 * kUlp);
}

TEST(Operations, SubnormalOperandsAndResultsCountAsZero) {
  const Table x = {1, 3, {1e-40f, 3e-38f, 1}};
  const Table out = OnEveryBackend([&](Machine& device) {
    const Tensor sums = device.Empty(2, 3);
    device->Add(device.Put(x), sums.Rows(0, 1), 0x1p100f);
    device->Add(device.Put(x), sums.Rows(1, 1), 0.125f);
    return sums;
  });
  EXPECT_EQ(out.values, (std::vector<float>{0, 3e-38f * 0x1p100f, 0x1p100f, 0, 0, 0.125f}));
  volatile float own = 1e-40f;
  EXPECT_NE(own * 2, 0) << "the caller's arithmetic has changed";
}

TEST(Operations, RmsNorm) {
  std::mt19937 random(2);
  for (const size_t cols : {1, 9, 16, 43, 7168}) {
    const Table x = RandomTable(random, 3, cols, 0.01f), gain = RandomTable(random, 1, cols);
    const Table out = OnEveryBackend([&](Machine& device) {
      const Tensor tensor = device.Put(x);
      device->RmsNorm(tensor, device.Put(gain), 1e-4f, tensor);
      return tensor;
    });
    const std::vector rms = {Rms(x, 0, 1e-4), Rms(x, 1, 1e-4), Rms(x, 2, 1e-4)};
    ExpectClose(
        out, [&](size_t r, size_t c) { return gain(0, c) * x(r, c) / rms[r]; }, 8 * kUlp);
  }
}

TEST(Operations, RopeRotatesTheEndOfEachHead) {
  constexpr size_t kPairs = 3, kWidth = 8, kPlain = kWidth - 2 * kPairs;
  std::mt19937 random(8);
  const Table x = RandomTable(random, 5, 2 * kWidth), cos_sin = RandomTable(random, 5, 2 * kPairs);
  for (const bool halves : {false, true}) {
    const Table out = OnEveryBackend([&](Machine& device) {
      const Tensor tensor = device.Put(x);
      device->Rope(tensor, 2, device.Put(cos_sin),
                   {halves ? Pairing::kHalves : Pairing::kNeighbours});
      return tensor;
    });
    const auto expected = [&](size_t row, size_t col) {
      if (col % kWidth < kPlain) return x(row, col);
      const size_t at = col % kWidth - kPlain, gap = halves ? kPairs : 1;
      const size_t pair = halves ? at % kPairs : at / 2;
      const double other = at / gap % 2 == 0 ? -x(row, col + gap) : x(row, col - gap);
      return x(row, col) * cos_sin(row, 2 * pair) + other * cos_sin(row, 2 * pair + 1);
    };
    ExpectClose(out, expected, 4 * kUlp);
  }
}

TEST(Operations, MixResiduals) {
  std::mt19937 random(3);
  const Table probe = RandomTable(random, 1, 45, 0.2f);
  const std::vector all = {RandomTable(random, 4, 45, 3), RandomTable(random, 4, 45, 0.01f),
                           RandomTable(random, 4, 45)};
  const Table out = OnEveryBackend([&](Machine& device) {
    const std::vector candidates = {device.Put(all[0]), device.Put(all[1]), device.Put(all[2])};
    const Tensor mixed = device.Empty(4, 45);
    device->MixResiduals(candidates, device.Put(probe), 1e-4f, mixed);
    return mixed;
  });
  const auto expected = [&](size_t row, size_t col) {
    std::vector<double> scores(3);
    for (size_t i = 0; i < 3; ++i) {
      for (size_t j = 0; j < 45; ++j) scores[i] += probe(0, j) * all[i](row, j);
      scores[i] /= Rms(all[i], row, 1e-4);
    }
    const std::vector<double> weights = Softmax(scores);
    return weights[0] * all[0](row, col) + weights[1] * all[1](row, col) +
           weights[2] * all[2](row, col);
  };
  ExpectClose(out, expected, 2e-6);
}

TEST(Operations, GatherThenScatterInOrder) {
  std::mt19937 random(4);
  const Table x = RandomTable(random, 3, 2500);
  const std::vector<uint32_t> from = {2, 0, 1, 2}, to = {1, 1, 1, 0};
  const std::vector<float> weights = {0.3f, 1e4f, -2, 1};
  const Table out = OnEveryBackend([&](Machine& device) {
    const Tensor gathered = device.Empty(4, x.cols), sum = device.Empty(2, x.cols);
    device->GatherRows(device.Put(x), from, gathered);
    device->ScatterAddRows(gathered, to, weights, sum);
    return sum;
  });
  const auto expected = [&](size_t row, size_t col) {
    float sum = 0;
    for (size_t i = 0; i < 4; ++i) {
      if (to[i] == row) sum = std::fma(weights[i], x.values[from[i] * x.cols + col], sum);
    }
    return sum;
  };
  ExpectClose(out, expected, 0);
}

TEST(Operations, ShortConvolutionCarriesItsInputsOver) {
  std::mt19937 random(5);
  for (const size_t count : {1, 2, 4}) {
    const Table x = RandomTable(random, 40, 530), taps = RandomTable(random, count, 530);
    const Table out = OnEveryBackend([&](Machine& device) {
      const Tensor tensor = device.Put(x), history = device.Empty(count - 1, 530);
      for (const Tensor& part : {tensor.Rows(0, 1), tensor.Rows(1, 2), tensor.Rows(3, 37)}) {
        device->ShortConvolution(part, device.Put(taps), history);
      }
      return tensor;
    });
    const auto expected = [&](size_t row, size_t col) {
      double sum = 0;
      for (size_t back = 0; back < std::min(count, row + 1); ++back) {
        sum += taps(count - 1 - back, col) * x(row - back, col);
      }
      return sum * Sigmoid(sum);
    };
    ExpectClose(out, expected, 2e-6);
  }
}

struct DeltaCase {
  static constexpr size_t kRows = 40, kHeads = 3;

  DeltaCase(size_t head_size, std::optional<float> lowest_decay)
      : size(head_size), lowest(lowest_decay) {
    std::mt19937 random(6);
    for (Table* table : {&q, &k, &v, &decay}) *table = RandomTable(random, kRows, kHeads * size);
    beta = RandomTable(random, kRows, kHeads);
    bias = RandomTable(random, 1, kHeads * size, 3);
    log_rate = RandomTable(random, 1, kHeads);
  }

  double Decay(size_t row, size_t head, size_t col) const {
    const double z = decay(row, col) + bias(0, col), rate = std::exp(log_rate(0, head));
    return std::exp(lowest ? *lowest * Sigmoid(rate * z) : -rate * std::log1p(std::exp(z)));
  }

  // A value channel's column of the state depends on no other.
  std::vector<double> ExpectedColumn(size_t col) const {
    const size_t head = col / size, first = head * size;
    std::vector<double> state(size), out(kRows);
    for (size_t row = 0; row < kRows; ++row) {
      const double k_norm = std::sqrt(SumOfSquares(k, row, first, size) + 1e-6);
      const double q_norm = std::sqrt((SumOfSquares(q, row, first, size) + 1e-6) * size);
      double predicted = 0;
      for (size_t i = 0; i < size; ++i) {
        state[i] *= Decay(row, head, first + i);
        predicted += state[i] * k(row, first + i) / k_norm;
      }
      for (size_t i = 0; i < size; ++i) {
        state[i] +=
            k(row, first + i) / k_norm * Sigmoid(beta(row, head)) * (v(row, col) - predicted);
        out[row] += state[i] * q(row, first + i) / q_norm;
      }
    }
    return out;
  }

  Table Run(size_t rows_at_once) const {
    return OnEveryBackend([&](Machine& device) {
      const Tensor state = device.Empty(kHeads * size, size),
                   out = device.Empty(kRows, kHeads * size);
      for (size_t row = 0; row < kRows; row += rows_at_once) {
        const auto part = [&](const Table& t) { return device.Put(t).Rows(row, rows_at_once); };
        device->DeltaRule({part(q), part(k), part(v), part(decay), part(beta), device.Put(bias),
                           device.Put(log_rate), lowest, state, out.Rows(row, rows_at_once)});
      }
      return out;
    });
  }

  size_t size;
  std::optional<float> lowest;
  Table q, k, v, decay, beta, bias, log_rate;
};

TEST(Operations, DeltaRule) {
  for (const DeltaCase& c :
       {DeltaCase(5, -5), DeltaCase(24, std::nullopt), DeltaCase(70, -2), DeltaCase(128, -5)}) {
    const Table out = c.Run(DeltaCase::kRows);
    std::vector<std::vector<double>> expected(DeltaCase::kHeads * c.size);
    for (size_t col = 0; col < expected.size(); ++col) expected[col] = c.ExpectedColumn(col);
    ExpectClose(
        out, [&](size_t row, size_t col) { return expected[col][row]; }, 5e-7);
    EXPECT_TRUE(c.Run(5).Bits() == out.Bits());
  }
}

TEST(Operations, AttentionAcrossKvBlocks) {
  constexpr size_t kRank = 11, kShared = 3, kQuery = 7, kFirst = 250, kRows = 10;
  std::mt19937 random(7);
  const Table cache = RandomTable(random, 3 * kKvBlockPositions, kRank + kShared);
  for (const size_t heads : {1, 5, 50}) {
    const Table absorbed = RandomTable(random, kRows, heads * kRank);
    const Table query = RandomTable(random, kRows, heads * kQuery);
    const auto run = [&](size_t rows_at_once) {
      return OnEveryBackend([&](Machine& device) {
        const Tensor all = device.Put(cache), out = device.Empty(kRows, heads * kRank);
        const std::vector blocks = {all.Rows(0, 128), all.Rows(128, 128), all.Rows(256, 128)};
        for (size_t row = 0; row < kRows; row += rows_at_once) {
          device->Attention({heads, device.Put(absorbed).Rows(row, rows_at_once),
                             device.Put(query).Rows(row, rows_at_once), blocks, kFirst + row, 0.7f,
                             out.Rows(row, rows_at_once)});
        }
        return out;
      });
    };
    const auto expected = [&](size_t row, size_t col) {
      const size_t head = col / kRank;
      std::vector<double> scores(kFirst + row + 1);
      for (size_t s = 0; s < scores.size(); ++s) {
        for (size_t i = 0; i < kRank + kShared; ++i) {
          const double q = i < kRank ? absorbed(row, head * kRank + i)
                                     : query(row, (head + 1) * kQuery - kShared + i - kRank);
          scores[s] += 0.7 * q * cache(s, i);
        }
      }
      const std::vector<double> weights = Softmax(scores);
      double sum = 0;
      for (size_t s = 0; s < weights.size(); ++s) sum += weights[s] * cache(s, col % kRank);
      return sum;
    };
    const Table out = run(kRows);
    ExpectClose(out, expected, 5e-6);
    EXPECT_TRUE(run(1).Bits() == out.Bits());
  }
}

// One thread takes the blocks in turn, while five take them at once, in several rounds.
TEST(Operations, AttentionOfFewRowsIsTheSameWhenPositionsAreDivided) {
  constexpr size_t kHeads = 4, kRank = 13, kShared = 3, kBlocks = 23, kRows = 3;
  std::mt19937 random(8);
  const Table cache = RandomTable(random, kBlocks * kKvBlockPositions, kRank + kShared);
  const Table absorbed = RandomTable(random, kRows, kHeads * kRank);
  const Table query = RandomTable(random, kRows, kHeads * kShared);
  const auto run = [&](size_t rows_at_once) {
    return OnEveryBackend([&](Machine& device) {
      const Tensor all = device.Put(cache), out = device.Empty(kRows, kHeads * kRank);
      std::vector<Tensor> blocks(kBlocks);
      for (size_t i = 0; i < kBlocks; ++i)
        blocks[i] = all.Rows(i * kKvBlockPositions, kKvBlockPositions);
      // The last row alone reaches into the last block.
      const size_t first = (kBlocks - 1) * kKvBlockPositions - (kRows - 1);
      for (size_t row = 0; row < kRows; row += rows_at_once) {
        device->Attention({kHeads, device.Put(absorbed).Rows(row, rows_at_once),
                           device.Put(query).Rows(row, rows_at_once), blocks, first + row, 0.7f,
                           out.Rows(row, rows_at_once)});
      }
      return out;
    });
  };
  EXPECT_TRUE(run(kRows).Bits() == run(1).Bits());
}

TEST(Operations, GroupsOfHeadsAttendToTheirOwnKeysAndValues) {
  constexpr size_t kGroups = 2, kHeads = 6, kWidth = 10, kFirst = 120, kRows = 13;
  std::mt19937 random(9);
  const Table cache = RandomTable(random, 2 * kKvBlockPositions, kGroups * 2 * kWidth);
  const Table query = RandomTable(random, kRows, kHeads * kWidth);
  const auto run = [&](size_t rows_at_once) {
    return OnEveryBackend([&](Machine& device) {
      const Tensor all = device.Put(cache), out = device.Empty(kRows, kHeads * kWidth);
      const std::vector blocks = {all.Rows(0, 128), all.Rows(128, 128)};
      for (size_t row = 0; row < kRows; row += rows_at_once) {
        device->Attention({.heads = kHeads,
                           .absorbed = {.rows = rows_at_once},
                           .query = device.Put(query).Rows(row, rows_at_once),
                           .cache = blocks,
                           .first_position = kFirst + row,
                           .out = out.Rows(row, rows_at_once),
                           .groups = kGroups});
      }
      return out;
    });
  };
  const auto expected = [&](size_t row, size_t col) {
    const size_t head = col / kWidth, values = head / (kHeads / kGroups) * 2 * kWidth;
    std::vector<double> scores(kFirst + row + 1);
    for (size_t s = 0; s < scores.size(); ++s) {
      for (size_t i = 0; i < kWidth; ++i)
        scores[s] += query(row, head * kWidth + i) * cache(s, values + kWidth + i);
    }
    const std::vector<double> weights = Softmax(scores);
    double sum = 0;
    for (size_t s = 0; s < weights.size(); ++s) sum += weights[s] * cache(s, values + col % kWidth);
    return sum;
  };
  const Table out = run(kRows);
  ExpectClose(out, expected, 5e-6);
  EXPECT_TRUE(run(1).Bits() == out.Bits());
}

}  // namespace
}  // namespace sluice::test
