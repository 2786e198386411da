// What only a real card shows: its kernels at K3's sizes, its tensor cores, and its failures.

#include "backend/fixture.h"
#include "engine/session.h"
#include "support/errors.h"
#include "support/files.h"
#include "support/need_gpu.h"

namespace sluice::test {
namespace {

class Cuda : public testing::Test {
 protected:
  void SetUp() override { SLUICE_NEED_GPU(); }

  // Its least workspace, and its usual one, with the card's best instructions and without.
  static std::vector<GpuOptions> Setups() {
    return {{.memory_bytes = 1'500'000'000}, {}, {.portable = true}};
  }

  std::mt19937 random_{1};
};

constexpr WeightFormat kFormats[] = {WeightFormat::kBf16, WeightFormat::kMxfp4,
                                     WeightFormat::kPacked, WeightFormat::kFp8};

Table Rounded(Table table) {
  for (float& value : table.values) {
    const auto bits = std::bit_cast<uint32_t>(value);
    value = std::bit_cast<float>((bits + 0x7fff + (bits >> 16 & 1)) & 0xffff0000);
  }
  return table;
}

Table Times(Machine& device, const Matrix& weights, const Table& x, Precision precision,
            size_t rows_at_once) {
  const Tensor in = device.Put(x), out = device.Empty(x.rows, weights.rows);
  for (size_t row = 0; row < x.rows; row += rows_at_once) {
    const size_t count = std::min(rows_at_once, x.rows - row);
    device->MatMul({{weights, in.Rows(row, count), out.Rows(row, count), precision}});
  }
  return device.Get(out);
}

TEST_F(Cuda, WideProductsHaveTheCpusBitsWhereverTheWeightsAre) {
  Machine cpu(MakeCpuBackend({.threads = 4})), gpu(MakeCudaBackend(Setups().front()));
  for (const WeightFormat format : kFormats) {
    const RandomMatrix weights(format, 1301, 3584, 1);
    const Matrix there = gpu.Put(*weights);
    for (const size_t rows : {1, 2, 3, 8, 19}) {
      const Table x = RandomTable(random_, rows, 3584);
      const auto expected = Times(cpu, *weights, x, Precision::kFloat32, rows).Bits();
      EXPECT_TRUE(Times(gpu, there, x, Precision::kFloat32, rows).Bits() == expected) << rows;
      EXPECT_TRUE(Times(gpu, *weights, x, Precision::kFloat32, rows).Bits() == expected) << rows;
    }
  }
  EXPECT_GT(gpu->traffic().sent, 0);
  EXPECT_GT(gpu->traffic().on_cpu, 0);
}

TEST_F(Cuda, TensorCoresRoundOnlyTheInputsAndIgnoreTheBatch) {
  Machine cpu(MakeCpuBackend({.threads = 4}));
  for (const WeightFormat format : kFormats) {
    for (const auto& [outputs, cols] : {std::pair(1, 32), {301, 96}, {600, 1536}}) {
      // FP8 weights with outliers have more bits than BF16.
      const RandomMatrix weights(format, outputs, cols, 1,
                                 format == WeightFormat::kFp8 && cols > 32);
      const Table x = RandomTable(random_, 270, cols);
      const Table expected = Times(cpu, *weights, Rounded(x), Precision::kFloat32, x.rows);
      for (const GpuOptions& setup : Setups()) {
        Machine gpu(MakeCudaBackend(setup));
        const Table out = Times(gpu, gpu.Put(*weights), x, Precision::kBf16, x.rows);
        ExpectClose(out, expected, 2e-5);
        EXPECT_TRUE(Times(gpu, *weights, x, Precision::kBf16, 67).Bits() == out.Bits());
      }
    }
  }
}

TEST_F(Cuda, AttentionAtK3sWidthsOverSeveralSpans) {
  constexpr size_t kHeads = 96, kRank = 512, kShared = 64, kFirst = 4090, kRows = 9, kBlocks = 33;
  const Table cache = Rounded(RandomTable(random_, kBlocks * kKvBlockPositions, kRank + kShared));
  const Table absorbed = Rounded(RandomTable(random_, kRows, kHeads * kRank));
  const Table query = Rounded(RandomTable(random_, kRows, kHeads * 192));
  const auto attend = [&](std::unique_ptr<Backend> backend, Precision precision, size_t at_once) {
    Machine device(std::move(backend));
    const Tensor all = device.Put(cache), a = device.Put(absorbed), q = device.Put(query);
    const Tensor out = device.Empty(kRows, kHeads * kRank);
    std::vector<Tensor> blocks;
    for (size_t i = 0; i < all.rows; i += kKvBlockPositions)
      blocks.push_back(all.Rows(i, kKvBlockPositions));
    for (size_t row = 0; row < kRows; row += at_once) {
      device->Attention({kHeads, a.Rows(row, at_once), q.Rows(row, at_once), blocks, kFirst + row,
                         0.15f, out.Rows(row, at_once), precision});
    }
    return device.Get(out);
  };
  const Table expected = attend(MakeCpuBackend({.threads = 4}), Precision::kFloat32, kRows);
  for (const GpuOptions& setup : Setups()) {
    EXPECT_TRUE(attend(MakeCudaBackend(setup), Precision::kFloat32, kRows).Bits() ==
                expected.Bits());
    const Table rounded = attend(MakeCudaBackend(setup), Precision::kBf16, kRows);
    // The softmax's weights are rounded too, by 2^-9 at most, and the values reach 5.
    ExpectClose(rounded, expected, 0.01);
    EXPECT_TRUE(attend(MakeCudaBackend(setup), Precision::kBf16, 3).Bits() == rounded.Bits());
  }
}

TEST_F(Cuda, FullAttentionIsCloseAndIgnoresTheBatchAndWhatLiesPastTheEnd) {
  constexpr size_t kHeads = 3, kRows = 150, kPositions = 333;
  for (const size_t width : {128, 32, 48}) {
    Table cache = Rounded(RandomTable(random_, 3 * kKvBlockPositions, 2 * kHeads * width));
    std::ranges::fill(std::span(cache.values).subspan(kPositions * cache.cols), NAN);
    const Table query = Rounded(RandomTable(random_, kRows, kHeads * width));
    const auto attend = [&](std::unique_ptr<Backend> backend, Precision precision, size_t at_once) {
      Machine device(std::move(backend));
      const Tensor all = device.Put(cache), rows = device.Put(query);
      for (size_t row = 0; row < kRows; row += at_once) {
        device->FullAttention({kHeads, rows.Rows(row, at_once), all, kPositions, 0.2f,
                               rows.Rows(row, at_once), device.Empty(2, at_once * rows.cols),
                               precision});
      }
      return device.Get(rows);
    };
    const Table expected = attend(MakeCpuBackend({}), Precision::kFloat32, kRows);
    EXPECT_TRUE(attend(MakeCudaBackend({}), Precision::kFloat32, kRows).Bits() == expected.Bits());
    const Table rounded = attend(MakeCudaBackend({}), Precision::kBf16, kRows);
    ExpectClose(rounded, expected, 0.01);
    EXPECT_TRUE(attend(MakeCudaBackend({}), Precision::kBf16, 25).Bits() == rounded.Bits());
  }
}

using CudaFailure = Cuda;

TEST_F(CudaFailure, ABudgetBelowTheDriversOwnIsRefusedOrLeftToTheCpu) {
  EXPECT_THAT([] { MakeBackend({.gpu_memory_bytes = 1000, .device = "cuda"}); },
              FailsWith(ErrorKind::kMemory, "1.00 kB", "--gpu-memory"));
  std::string warning;
  EXPECT_EQ(
      MakeBackend({.gpu_memory_bytes = 1000, .warn = [&](const auto& text) { warning = text; }})
          ->info()
          .name,
      "cpu");
  EXPECT_THAT(warning, testing::HasSubstr("using the CPU"));
}

TEST_F(CudaFailure, MemoryThatAnotherHasTakenIsNamedAndComesBack) {
  const auto first = MakeCudaBackend({}), second = MakeCudaBackend({});
  const uint64_t most = second->memory().budget_bytes() / 10 * 6;
  Device::Memory taken = Device::Of(second->memory()).Allocate(most);
  EXPECT_THAT([&] { Device::Of(first->memory()).Allocate(most); },
              FailsWith(ErrorKind::kMemory, "another program"));
  taken.reset();
  first->Allocate(1, most / sizeof(float));
}

// A fault lasts as long as its process.
TEST_F(CudaFailure, AFaultEndsTheRequestWithItsNameAndKeepsTheTokens) {
  GTEST_FLAG_SET(death_test_style, "threadsafe");
  const auto fail = [] {
    Engine engine(DataDir() / "k3-tiny", {.device = "cuda"});
    Request request = {.prompt = {1, 2, 3}, .max_tokens = 5};
    request.on_token = [&](TokenId) { engine.backend().Zero({nullptr, 1, 1, 1}); };
    const Answer answer = Session(engine).Generate(request);
    fmt::print(stderr, "{} token: {}\n", answer.tokens.size(), answer.error.value().what());
  };
  EXPECT_EXIT((fail(), std::_Exit(0)), testing::ExitedWithCode(0),
              "1 token: the GPU failed.*cudaErrorIllegalAddress.*--device cpu");
}

}  // namespace
}  // namespace sluice::test
