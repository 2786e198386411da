#include <array>
#include <atomic>
#include <cstring>

#include "backend/fixture.h"
#include "backend/pending_checks.h"
#include "base/rounding.h"
#include "support/files.h"

namespace sluice::test {
namespace {

// Bytes as a checkpoint has them, at an odd address and with nothing after them, beside their
// values.
struct Packed {
  WeightFormat format;
  Table values;
  std::vector<std::byte> data = {std::byte{}};
  std::vector<std::byte> scales;

  fp8::Blocks blocks;

  Matrix matrix() const {
    return {.format = format,
            .data = &data[1],
            .scales = scales.data(),
            .rows = values.rows,
            .cols = values.cols,
            .blocks = blocks};
  }
};

float Mxfp4Value(unsigned code, int scale) {
  constexpr float kMagnitudes[] = {0, 0.5, 1, 1.5, 2, 3, 4, 6};
  return std::ldexp(code < 8 ? kMagnitudes[code] : -kMagnitudes[code - 8], scale - 127);
}

Packed RandomWeights(std::mt19937& random, WeightFormat format, size_t rows, size_t cols) {
  Packed packed = {format, RandomTable(random, rows, cols)};
  std::vector<float>& values = packed.values.values;
  for (size_t i = 0; format == WeightFormat::kBf16 && i < values.size(); ++i) {
    const uint32_t bits = std::bit_cast<uint32_t>(values[i]) & 0xffff0000;
    values[i] = std::bit_cast<float>(bits);
    packed.data.insert(packed.data.end(), {std::byte(bits >> 16), std::byte(bits >> 24)});
  }
  for (size_t i = 0; format == WeightFormat::kMxfp4 && i < values.size(); i += 2) {
    if (i % 32 == 0) packed.scales.push_back(std::byte(118 + random() % 12));
    const unsigned codes = random() % 256;
    packed.data.push_back(std::byte(codes));
    values[i] = Mxfp4Value(codes % 16, static_cast<int>(packed.scales.back()));
    values[i + 1] = Mxfp4Value(codes / 16, static_cast<int>(packed.scales.back()));
  }
  for (size_t i = 0; format == WeightFormat::kInt8 && i < values.size(); ++i) {
    const auto scale = static_cast<uint32_t>(0x3b80 + i / 32 % 0x80);
    if (i % 32 == 0)
      packed.scales.insert(packed.scales.end(), {std::byte(scale), std::byte(scale >> 8)});
    const auto code = static_cast<int8_t>(random());
    packed.data.push_back(std::byte(code));
    values[i] = static_cast<float>(code) * std::bit_cast<float>(scale << 16);
  }
  packed.data.shrink_to_fit();
  return packed;
}

// The codes run through all bytes. Those for NaN have the values that the format gives them.
Packed RandomFp8(std::mt19937& random, size_t rows, size_t cols, fp8::Blocks blocks) {
  Packed packed = {.format = WeightFormat::kFp8, .values = {rows, cols}, .blocks = blocks};
  const size_t across = DivideUp(cols, size_t{1} << blocks.log_cols);
  std::vector<float> scales(across * DivideUp(rows, size_t{1} << blocks.log_rows));
  for (float& scale : scales) {
    const size_t shift = blocks.type == fp8::ScaleType::kE8m0 ? 23 : 32 - 8 * blocks.scale_bytes();
    const auto bits = static_cast<uint32_t>((0x38000000 + random() % 0x4000000) >> shift);
    scale = std::bit_cast<float>(bits << shift);
    for (size_t i = 0; i < blocks.scale_bytes(); ++i)
      packed.scales.push_back(std::byte(bits >> 8 * i));
  }
  for (size_t i = 0; i < rows * cols; ++i) {
    const int code = static_cast<int>(i < 256 ? i : random() % 256), exponent = code >> 3 & 15;
    const float size = std::ldexp(static_cast<float>((code & 7) + (exponent > 0 ? 8 : 0)),
                                  std::max(exponent, 1) - 10);
    packed.data.push_back(std::byte(code));
    packed.values.values.push_back(
        (code < 128 ? size : -size) *
        scales[(i / cols >> blocks.log_rows) * across + (i % cols >> blocks.log_cols)]);
  }
  packed.data.shrink_to_fit();
  packed.scales.shrink_to_fit();
  return packed;
}

// The documented order, in scalars.
Table FixedOrderMatMul(const Table& weights, const Table& x) {
  Table out = {x.rows, weights.rows, {}};
  for (size_t row = 0; row < x.rows; ++row) {
    for (size_t output = 0; output < weights.rows; ++output) {
      std::array<float, 16> chains{};
      for (size_t col = 0; col < x.cols; ++col) {
        float& chain = chains[col % 32 / 2];
        chain =
            std::fma(weights.values[output * x.cols + col], x.values[row * x.cols + col], chain);
      }
      for (size_t gap = 1; gap < 16; gap *= 2) {
        for (size_t i = 0; i < 16; i += 2 * gap) chains[i] += chains[i + gap];
      }
      out.values.push_back(chains[0]);
    }
  }
  return out;
}

Table MatMul(const Matrix& weights, const Table& x) {
  return OnEveryBackend([&](Machine& device) {
    const Tensor out = device.Empty(x.rows, weights.rows);
    device->MatMul({{device.Put(weights), device.Put(x), out}});
    return out;
  });
}

// Multiplying by the identity gives each weight itself, but for the sign of a zero.
Table DecodeByMultiplying(const Matrix& weights) {
  Table identity = {weights.cols, weights.cols, std::vector<float>(weights.cols * weights.cols)};
  for (size_t i = 0; i < weights.cols; ++i) identity.values[i * weights.cols + i] = 1;
  return MatMul(weights, identity);
}

TEST(MatMul, Fp8HasItsExactValuesWithAnyScalesAndFromAnyRow) {
  using enum fp8::ScaleType;
  std::mt19937 random(2);
  for (const auto& [blocks, cols] : {std::pair(fp8::Blocks{7, 7, kBf16}, 640),
                                     {{7, 7, kE8m0}, 1152},
                                     {{0, 5, kF32}, 96},
                                     {{3, 8, kE8m0}, 288},
                                     {{5, 6, kBf16}, 8256}}) {
    const size_t outputs = cols > 8000 ? 40 : 170, skipped = 29;
    const Packed weights = RandomFp8(random, outputs, cols, blocks);
    const Table later = {outputs - skipped,
                         weights.values.cols,
                         {weights.values.values.begin() + static_cast<ptrdiff_t>(skipped * cols),
                          weights.values.values.end()}};
    for (const size_t rows : {1, 3, 9, 75}) {
      const Table x = RandomTable(random, cols > 8000 ? rows % 10 : rows, cols);
      const Matrix view = weights.matrix().Rows(skipped, later.rows);
      EXPECT_TRUE(MatMul(view, x).Bits() == FixedOrderMatMul(later, x).Bits())
          << rows << " x " << cols;
    }
    const Table x = RandomTable(random, 2, cols);
    EXPECT_TRUE(MatMul(weights.matrix(), x).Bits() == FixedOrderMatMul(weights.values, x).Bits());
  }
}

TEST(MatMul, HasTheFixedOrdersBitsAtEveryShape) {
  struct Shape {
    size_t rows, outputs, cols;
  };
  constexpr Shape kShapes[] = {{1, 1, 1},      {1, 101, 96},    {2, 7, 33},     {3, 50, 2080},
                               {4, 17, 31},    {5, 97, 64},     {6, 5, 1030},   {7, 200, 32},
                               {13, 49, 2100}, {67, 25, 1056},  {150, 110, 70}, {1, 19, 256},
                               {9, 30, 1280},  {73, 300, 1100}, {257, 33, 96}};
  std::mt19937 random(1);
  for (const WeightFormat format :
       {WeightFormat::kBf16, WeightFormat::kMxfp4, WeightFormat::kInt8}) {
    for (const Shape& shape : kShapes) {
      const size_t cols = format == WeightFormat::kBf16 ? shape.cols : (shape.cols + 31) / 32 * 32;
      const Packed weights = RandomWeights(random, format, shape.outputs, cols);
      const Table x = RandomTable(random, shape.rows, cols);
      EXPECT_TRUE(MatMul(weights.matrix(), x).Bits() == FixedOrderMatMul(weights.values, x).Bits())
          << shape.rows << " rows by " << shape.outputs << " x " << cols;
    }
  }
}

TEST(MatMul, ChecksEachChunkOfItsWeightsOnce) {
  static constexpr size_t kChunkBytes = 5000;
  struct CountedChecks : PendingChecks {
    explicit CountedChecks(std::span<const std::byte> all)
        : bytes(all), counts(DivideUp(all.size(), kChunkBytes)) {}
    size_t BytesToNextChunk(const std::byte* at) const override {
      const auto offset = static_cast<size_t>(at - bytes.data());
      return RoundUp(offset, kChunkBytes) - offset;
    }
    void CheckChunksStartingIn(std::span<const std::byte> range) override {
      for (size_t i = 0; i < counts.size(); ++i) {
        const std::byte* start = &bytes[i * kChunkBytes];
        if (start >= range.data() && start < range.data() + range.size()) ++counts[i];
      }
    }

    std::span<const std::byte> bytes;
    std::vector<std::atomic<int>> counts;
  };
  std::mt19937 random(6);
  const Packed weights = RandomWeights(random, WeightFormat::kMxfp4, 700, 96);
  const Table x = RandomTable(random, 2, 96);
  CountedChecks checks(std::span(weights.data).subspan(1));
  Matrix matrix = weights.matrix();
  matrix.pending_checks = &checks;
  Machine device(MakeCpuBackend({.threads = 3}));
  const Tensor out = device.Empty(x.rows, matrix.rows);
  device->MatMul({{matrix, device.Put(x), out}});
  EXPECT_TRUE(device.Get(out).Bits() == FixedOrderMatMul(weights.values, x).Bits());
  for (const std::atomic<int>& count : checks.counts) EXPECT_EQ(count, 1);
}

TEST(MatMul, ThousandsOfRows) {
  std::mt19937 random(2);
  const Packed weights = RandomWeights(random, WeightFormat::kMxfp4, 13, 64);
  const Table x = RandomTable(random, 3001, 64);
  EXPECT_TRUE(MatMul(weights.matrix(), x).Bits() == FixedOrderMatMul(weights.values, x).Bits());
}

TEST(MatMul, SeveralMatMulsShareInputsAndWriteOnlyTheirColumns) {
  std::mt19937 random(3);
  const Packed a = RandomWeights(random, WeightFormat::kBf16, 5, 64);
  const Packed b = RandomWeights(random, WeightFormat::kMxfp4, 9, 64);
  const Packed c = RandomWeights(random, WeightFormat::kBf16, 3, 10);
  const Table x = RandomTable(random, 6, 64);
  const Table out = OnEveryBackend([&](Machine& device) {
    const Tensor in = device.Put(x), all = device.Empty(6, 18);
    device->MatMul({{device.Put(a.matrix()), in, all.Cols(0, 5)},
                    {device.Put(b.matrix()), in, all.Cols(5, 9)},
                    {device.Put(c.matrix()), in.Cols(7, 10), all.Cols(14, 3)}});
    return all;
  });
  const Table from_a = FixedOrderMatMul(a.values, x), from_b = FixedOrderMatMul(b.values, x);
  const auto expected = [&](size_t row, size_t col) {
    if (col < 14) return col < 5 ? from_a(row, col) : from_b(row, col - 5);
    double sum = 0;
    for (size_t i = 0; col < 17 && i < 10; ++i) sum += c.values(col - 14, i) * x(row, 7 + i);
    return sum;
  };
  ExpectClose(out, expected, 1e-6);
}

TEST(MatMul, DecodesEveryCodeAtEveryFiniteScale) {
  Packed all = {WeightFormat::kMxfp4, {253, 32, {}}};  // From scale 253 on, 6 overflows a float.
  for (int scale = 0; scale < 253; ++scale) {
    all.scales.push_back(std::byte(scale));
    for (unsigned code = 0; code < 16; ++code)
      all.data.push_back(std::byte(code | (15 - code) << 4));
  }
  const auto expected = [](size_t col, size_t scale) {
    return Flushed(Mxfp4Value(col % 2 == 0 ? col / 2 : 15 - col / 2, static_cast<int>(scale)));
  };
  ExpectClose(DecodeByMultiplying(all.matrix()), expected, 0);

  all.scales[0] = std::byte{255};
  Machine device(MakeCpuBackend({}));
  const Tensor out = device.Empty(1, 1);
  device->MatMul({{all.matrix().Rows(0, 1), device.Empty(1, 32), out}});
  EXPECT_TRUE(std::isnan(device.Get(out)(0, 0)));
}

TEST(Int8, EachWeightIsWithinHalfAStepOfItsGroups) {
  std::mt19937 random(5);
  Packed plain = RandomWeights(random, WeightFormat::kBf16, 50, 32);
  std::fill_n(&plain.data[1], 64, std::byte{});
  std::fill_n(plain.values.values.begin(), 32, 0);
  std::vector<std::byte> codes(plain.values.values.size()), scales(int8::ScaleBytes(codes.size()));
  int8::Round(std::span(plain.data).subspan(1), codes.data(), scales.data());
  const Table rounded =
      DecodeByMultiplying({WeightFormat::kInt8, codes.data(), scales.data(), 50, 32});
  for (size_t row = 0; row < 50; ++row) {
    double largest = 0;
    for (size_t col = 0; col < 32; ++col)
      largest = std::max(largest, std::abs(plain.values(row, col)));
    // The scale is rounded up to eight bits.
    const double step = largest / 127 * (1 + 0x1p-7);
    for (size_t col = 0; col < 32; ++col)
      ASSERT_NEAR(rounded(col, row), plain.values(row, col), step / 2) << row << ", " << col;
  }
}

TEST(MatMul, DecodesRealExpertBytesBitForBit) {
  SLUICE_NEED_REFERENCE();
  const auto read = [](const char* kind) {
    return ReadFile(ReferenceDir() / "k3" / "real-bytes" / (std::string("l1-e0-w1.") + kind));
  };
  const std::string codes = read("packed.u8"), scales = read("scale.u8"),
                    floats = read("decoded.f32");
  constexpr size_t kRows = 64, kCols = 3584;
  ASSERT_EQ(floats.size(), kRows * kCols * 4);
  const Matrix weights = {WeightFormat::kMxfp4, reinterpret_cast<const std::byte*>(codes.data()),
                          reinterpret_cast<const std::byte*>(scales.data()), kRows, kCols};
  // As 64 * 112 rows of one block each, which keeps the identity small.
  const Table decoded =
      DecodeByMultiplying({weights.format, weights.data, weights.scales,
                           kRows * kCols / kMxfp4GroupColumns, kMxfp4GroupColumns});
  for (size_t i = 0; i < kRows * kCols; ++i) {
    float published = 0;
    std::memcpy(&published, &floats[4 * i], 4);
    // A sum that starts from +0 cannot show a -0; adding 0 does the same to the published value.
    ASSERT_EQ(std::bit_cast<uint32_t>(static_cast<float>(decoded(i % 32, i / 32))),
              std::bit_cast<uint32_t>(published + 0.0f))
        << "weight " << i;
  }
}

TEST(MatMulTransposed, IsOneChainForEachOutput) {
  std::mt19937 random(4);
  for (const size_t rows : {1, 9, 70}) {
    const Packed weights = RandomWeights(random, WeightFormat::kBf16, 21, 75);
    const Table x = RandomTable(random, rows, 21);
    const Table out = OnEveryBackend([&](Machine& device) {
      const MatMulArgs matmul = {device.Put(weights.matrix()), device.Put(x),
                                 device.Empty(rows, 75)};
      device->MatMulTransposed({&matmul, 1});
      return matmul.out;
    });
    const auto expected = [&](size_t row, size_t col) {
      float sum = 0;
      for (size_t i = 0; i < 21; ++i) {
        sum = std::fma(x.values[row * 21 + i], weights.values.values[i * 75 + col], sum);
      }
      return sum;
    };
    ExpectClose(out, expected, 0);
  }
}

}  // namespace
}  // namespace sluice::test
