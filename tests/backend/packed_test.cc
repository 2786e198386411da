#include "backend/formats/packed.h"

#include <cstring>
#include <map>

#include <fmt/format.h>

#include "backend/cpu/matrix_packer.h"
#include "backend/fixture.h"

namespace sluice::test {
namespace {

using Bf16s = std::vector<uint16_t>;
using Draw = std::function<double(std::mt19937&, size_t index)>;

Bf16s Sample(size_t count, const Draw& draw) {
  std::mt19937 random(1);
  Bf16s weights(count);
  for (size_t i = 0; i < count; ++i) {
    weights[i] = (std::bit_cast<uint32_t>(static_cast<float>(draw(random, i))) + 0x8000) >> 16;
  }
  return weights;
}

Draw Bell(double deviation) {
  return [=](std::mt19937& random, size_t) {
    return std::normal_distribution(0.0, deviation)(random);
  };
}

// Finite, and from tile to tile over ever more binades, so that every number of planes occurs.
Bf16s AllSpreads(size_t count) {
  return Sample(count, [](std::mt19937& random, size_t i) {
    const int binades = 1 << (i / packed::kTileWeights % 9);
    return std::ldexp(Bell(1)(random, i),
                      static_cast<int>(random() % std::min(binades, 230)) - 130);
  });
}

// With nothing after it, so that a sanitizer sees any read past the end.
std::vector<std::byte> Pack(const Bf16s& weights, size_t piece_bytes = SIZE_MAX,
                            std::optional<Isa> isa = {}, size_t threads = 1) {
  std::vector<std::byte> out(packed::Parts::For(weights.size()).max_bytes());
  MatrixPacker packer(weights.size(), out.data(), isa);
  ThreadPool pool(threads);
  for (auto rest = std::as_bytes(std::span(weights)); !rest.empty();) {
    const size_t bytes = std::min(piece_bytes, rest.size());
    packer.Append(rest.first(bytes), pool);
    rest = rest.subspan(bytes);
  }
  return {out.begin(), out.begin() + static_cast<ptrdiff_t>(packer.bytes())};
}

Matrix PackedMatrix(const std::vector<std::byte>& bytes, size_t rows, size_t cols) {
  const size_t tiles = packed::Parts::For(rows * cols).tiles;
  return {WeightFormat::kPacked, bytes.data(), nullptr, rows, cols, tiles};
}

double BitsPerWeight(const Bf16s& weights) {
  return 8.0 * static_cast<double>(Pack(weights).size()) / static_cast<double>(weights.size());
}

// One weight, as docs/formats.md defines it.
uint16_t WeightByTheBook(const std::vector<std::byte>& bytes, size_t count, size_t index) {
  const auto word = [&](size_t at) {
    return static_cast<unsigned>(bytes.at(2 * at)) | static_cast<unsigned>(bytes.at(2 * at + 1))
                                                         << 8;
  };
  const size_t tiles = (count + 1023) / 1024, tile = index / 1024, place = index % 1024;
  const auto extras = [&](size_t t) {
    return tiles * 706 + 2 + word(tiles * 704 + 2 * t) + (word(tiles * 704 + 2 * t + 1) << 16);
  };
  const auto line = [&](size_t i) {
    return word(tile * 704 + place / 512 * 352 + i * 32 + place % 32);
  };
  const size_t slice = place % 512 / 32, pair = (slice - 1) / 3;
  const unsigned near =
      slice == 0 || slice % 3 != 0
          ? line(slice - slice / 3)
          : line(2 * pair + 1) >> 10 ^ line(2 * pair + 2) >> 5 ^ line(0) << (5 - pair);
  size_t at = extras(tile);
  const unsigned first = word(at++);
  unsigned weight = (near & 0x83ff) + (first & ~7u);
  for (unsigned plane = 0; plane < (first & 7); ++plane, at += 64) {
    weight += (word(at + place % 64) >> (place / 64) & 1) << (10 + plane);
  }
  for (; at < extras(tile + 1); ++at) weight += word(at) % 1024 == place ? word(at) & 0x7c00 : 0;
  return static_cast<uint16_t>(weight);
}

TEST(Packed, KeepsEveryBitPattern) {
  Bf16s in_order(1 << 16), among_bells = Sample(1 << 20, Bell(0.02));
  for (size_t i = 0; i < in_order.size(); ++i) among_bells[16 * i + i % 13] = in_order[i] = i;
  Bf16s shuffled = in_order;
  std::shuffle(shuffled.begin(), shuffled.end(), std::mt19937(2));
  for (const Bf16s& weights :
       {in_order, shuffled, among_bells, AllSpreads(20'001), Bf16s(3000), Bf16s{0xffff}}) {
    const std::vector<std::byte> bytes = Pack(weights);
    for (size_t i = 0; i < weights.size(); ++i) {
      ASSERT_EQ(WeightByTheBook(bytes, weights.size(), i), weights[i]) << i;
    }
  }
  EXPECT_LT(BitsPerWeight(shuffled), 16.05);
}

TEST(Packed, BellShapedWeightsTakeUnder11Point4BitsAtAnyScale) {
  for (int step = 0; step <= 16; ++step) {
    EXPECT_LT(BitsPerWeight(Sample(1 << 17, Bell(0.01 * std::exp2(step / 8.0)))), 11.4) << step;
  }
}

TEST(Packed, HeavyTailedWeightsTakeUnder12Point1Bits) {
  const auto student = [](double degrees) -> Draw {
    return [=](std::mt19937& random, size_t) {
      return 0.02 * std::student_t_distribution(degrees)(random);
    };
  };
  const std::map<std::string, Draw> draws = {
      {"t, 2 degrees", student(2)},
      {"t, 3 degrees", student(3)},
      {"Laplace",
       [](std::mt19937& random, size_t i) {
         return (i % 2 == 0 ? 0.02 : -0.02) * std::exponential_distribution(1.0)(random);
       }},
      {"log-normal scales",
       [](std::mt19937& random, size_t i) {
         return Bell(0.02)(random, i) * std::lognormal_distribution(0.0, 1.0)(random);
       }},
      {"outlying columns",
       [](std::mt19937& random, size_t i) { return Bell(i % 50 == 0 ? 2 : 0.02)(random, i); }},
  };
  for (const auto& [name, draw] : draws) {
    const double bits = BitsPerWeight(Sample(1 << 18, draw));
    EXPECT_LT(bits, 12.1) << name;
    fmt::print("{}: {:.2f} bits\n", name, bits);
  }
}

TEST(Packed, TheBytesDependOnTheWeightsAlone) {
  const Bf16s weights = AllSpreads(300'007);
  const std::vector<std::byte> expected = Pack(weights);
  for (const Isa isa : SupportedIsas()) {
    for (const size_t piece_bytes : {777, 2048, 5001, 400'000}) {
      EXPECT_TRUE(Pack(weights, piece_bytes, isa, 3) == expected) << piece_bytes;
    }
  }
}

TEST(Packed, MatMulsHaveTheBitsOfPlainOnes) {
  std::mt19937 random(3);
  for (const size_t cols : {1, 75, 128, 1000, 1024, 1536, 2048, 2100}) {
    constexpr size_t kRows = 110, kFirst = 3;
    const Bf16s weights = AllSpreads(kRows * cols);
    const std::vector<std::byte> bytes = Pack(weights);
    const Matrix plain = {WeightFormat::kBf16, std::as_bytes(std::span(weights)).data(), nullptr,
                          kRows, cols};
    const Matrix packed = PackedMatrix(bytes, kRows, cols);
    for (const size_t inputs : {1, 2, 3, 4, 9, 77}) {
      const Table x = RandomTable(random, inputs, cols),
                  y = RandomTable(random, inputs, kRows - kFirst);
      const auto matmuls = [&](const Matrix& matrix) {
        return OnEveryBackend([&](Machine& device) {
                 const Matrix view = device.Put(matrix.Rows(kFirst, kRows - kFirst));
                 const Tensor out = device.Empty(inputs, view.rows + cols);
                 const MatMulArgs transposed = {view, device.Put(y), out.Cols(view.rows, cols)};
                 device->MatMul({{view, device.Put(x), out.Cols(0, view.rows)}});
                 device->MatMulTransposed({&transposed, 1});
                 return out;
               })
            .Bits();
      };
      EXPECT_TRUE(matmuls(packed) == matmuls(plain)) << inputs << " rows by " << cols;
    }
  }
}

// A sum would hide a small weight beside large ones.
TEST(Packed, TheKernelsDecodeEachWeight) {
  for (const size_t cols : {1024, 600}) {
    constexpr size_t kRows = 18;
    const Bf16s weights = AllSpreads(kRows * cols);
    const std::vector<std::byte> bytes = Pack(weights);
    const Matrix packed = PackedMatrix(bytes, kRows, cols);
    Table identity = {cols, cols, std::vector<float>(cols * cols)};
    for (size_t i = 0; i < cols; ++i) identity.values[i * cols + i] = 1;
    for (const size_t at_once : {size_t{1}, cols}) {
      const Table decoded = OnEveryBackend([&](Machine& device) {
        const Tensor in = device.Put(identity), out = device.Empty(cols, kRows);
        const Matrix there = device.Put(packed);
        std::vector<MatMulArgs> matmuls;
        for (size_t i = 0; i < cols; i += at_once)
          matmuls.push_back({there, in.Rows(i, at_once), out.Rows(i, at_once)});
        device->MatMul(matmuls);
        return out;
      });
      ExpectClose(
          decoded,
          [&](size_t col, size_t row) {
            return Flushed(std::bit_cast<float>(uint32_t{weights[row * cols + col]} << 16));
          },
          0);
    }
  }
}

}  // namespace
}  // namespace sluice::test
