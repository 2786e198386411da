// The indexer's choice and attention to chosen rows, against plain loops.

#include <algorithm>
#include <numeric>

#include "backend/fixture.h"
#include "base/rounding.h"

namespace sluice::test {
namespace {

// Lays `entries` out as the blocks of a KV cache with an entry for each `period` positions.
std::vector<Tensor> PutPaged(Machine& device, const Table& entries, size_t period,
                             size_t positions) {
  const size_t rows = DivideUp(kKvBlockPositions, period),
               blocks = DivideUp(positions, kKvBlockPositions);
  Table all = {blocks * rows, entries.cols, std::vector<float>(blocks * rows * entries.cols, NAN)};
  for (size_t entry = 0; entry < entries.rows; ++entry) {
    const size_t last = (entry + 1) * period - 1;
    const size_t row = last / kKvBlockPositions * rows + last % kKvBlockPositions / period;
    std::copy_n(&entries.values[entry * all.cols], all.cols, &all.values[row * all.cols]);
  }
  const Tensor tensor = device.Put(all);
  std::vector<Tensor> paged(blocks);
  for (size_t block = 0; block < blocks; ++block) paged[block] = tensor.Rows(block * rows, rows);
  return paged;
}

// Small integers make every score exact, and many of them equal.
Table SmallIntegers(std::mt19937& random, size_t rows, size_t cols) {
  Table table = RandomTable(random, rows, cols, 0.7f);
  for (float& value : table.values) value = std::round(value);
  return table;
}

TEST(Indexer, KeepsTheBestKeysAndOfEqualOnesTheEarlier) {
  struct Case {
    size_t heads, width, period, first, rows, keep;
  };
  std::mt19937 random(1);
  for (const Case& c :
       {Case{1, 3, 1, 1, 9, 1}, Case{4, 40, 4, 250, 14, 50}, Case{35, 33, 1, 2500, 2, 700},
        Case{12, 8, 3, 4090, 9, 1000}, Case{2, 5, 200, 900, 120, 2}}) {
    const Table query = SmallIntegers(random, c.rows, c.heads * c.width);
    const Table weights = SmallIntegers(random, c.rows, c.heads);
    const Table keys = SmallIntegers(random, (c.first + c.rows) / c.period, c.width);
    const Table out = OnEveryBackend([&](Machine& device) {
      const Tensor chosen = device.Empty(c.rows, c.keep);
      device->ChooseKeys({device.Put(query), device.Put(weights),
                          PutPaged(device, keys, c.period, c.first + c.rows), c.period, c.first,
                          chosen});
      return chosen;
    });
    std::vector<float> expected;
    for (size_t row = 0; row < c.rows; ++row) {
      std::vector<double> scores((c.first + row + 1) / c.period);
      for (size_t at = 0; at < scores.size() * c.heads; ++at) {
        const size_t key = at / c.heads, head = at % c.heads;
        double dot = 0;
        for (size_t i = 0; i < c.width; ++i) dot += query(row, head * c.width + i) * keys(key, i);
        scores[key] += weights(row, head) * std::max(dot, 0.0);
      }
      std::vector<size_t> order(scores.size());
      std::iota(order.begin(), order.end(), 0);
      std::ranges::stable_sort(order, std::greater(), [&](size_t key) { return scores[key]; });
      order.resize(c.keep);
      std::ranges::sort(order);
      for (const size_t key : order) expected.push_back(static_cast<float>(key));
    }
    EXPECT_EQ(out.values, expected) << c.first;
  }
}

struct SparseCase {
  size_t heads, groups, first, rows;
  uint32_t window, period, run, keep;
};

class SparseAttentionTest : public testing::TestWithParam<SparseCase> {
 protected:
  static constexpr size_t kRank = 20;
  static constexpr float kScale = 0.3f;

  SparseAttentionTest() {
    for (size_t row = 0; row < c_.rows; ++row) {
      std::vector<float> runs(std::max<size_t>(EntriesOf(row) / c_.run, c_.keep));
      std::iota(runs.begin(), runs.end(), 0.0f);
      std::ranges::shuffle(runs, random_);
      runs.resize(c_.keep);
      std::ranges::sort(runs);
      chosen_.values.insert(chosen_.values.end(), runs.begin(), runs.end());
    }
  }

  size_t EntriesOf(size_t row) const {
    return c_.period == 0 ? 0 : (c_.first + row + 1) / c_.period;
  }

  // Returns the keys and values that the query in `row` attends to.
  std::vector<const float*> ListOf(size_t row) const {
    std::vector<const float*> list;
    for (size_t position = 0; position <= c_.first + row; ++position) {
      if (position + c_.window > c_.first + row) list.push_back(&window_.values[position * width_]);
    }
    const auto kept = std::span(chosen_.values).subspan(row * c_.keep, c_.keep);
    for (size_t entry = 0; entry < EntriesOf(row); ++entry) {
      const size_t run = entry / c_.run;
      if (c_.keep == 0 || run == EntriesOf(row) / c_.run ||
          std::ranges::count(kept, static_cast<float>(run)) > 0)
        list.push_back(&entries_.values[entry * width_]);
    }
    return list;
  }

  // One group's key is its whole row, and with several it is each group's second half.
  std::vector<double> Expected(size_t row, size_t head) const {
    const size_t first = head / (c_.heads / c_.groups) * 2 * kRank;
    double total = c_.window > 0 ? std::exp(sinks_(0, head)) : 0;
    std::vector<double> sums(kRank);
    for (const float* listed : ListOf(row)) {
      double score = 0;
      for (size_t i = 0; i < kRank; ++i)
        score += query_(row, head * kRank + i) * listed[first + (c_.groups > 1 ? kRank : 0) + i];
      total += std::exp(score * kScale);
      for (size_t i = 0; i < kRank; ++i) sums[i] += std::exp(score * kScale) * listed[first + i];
    }
    for (double& sum : sums) sum /= total;
    return sums;
  }

  const SparseCase& c_ = GetParam();
  const size_t width_ = c_.groups > 1 ? 2 * kRank* c_.groups : kRank;
  std::mt19937 random_{2};
  Table query_ = RandomTable(random_, c_.rows, c_.heads* kRank);
  Table window_ = RandomTable(random_, c_.first + c_.rows, width_);
  Table entries_ = RandomTable(random_, EntriesOf(c_.rows - 1), width_);
  Table sinks_ = RandomTable(random_, 1, c_.heads, 3);
  Table chosen_ = {c_.rows, c_.keep};
};

INSTANTIATE_TEST_SUITE_P(Of, SparseAttentionTest,
                         testing::Values(SparseCase{3, 1, 0, 12, 5, 0, 1, 0},
                                         SparseCase{2, 1, 120, 20, 128, 50, 1, 0},
                                         SparseCase{50, 1, 590, 3, 130, 4, 1, 140},
                                         SparseCase{5, 1, 1000, 1, 0, 1, 1, 600},
                                         SparseCase{6, 2, 376, 20, 0, 1, 3, 128}),
                         [](const auto& each) {
                           return "From" + std::to_string(each.param.first);
                         });

TEST_P(SparseAttentionTest, SeesTheWindowTheChosenRunsAndTheUnfinishedOne) {
  const Table out = OnEveryBackend([&](Machine& device) {
    SparseAttention sparse = {.window_size = c_.window,
                              .period = c_.period,
                              .run = c_.run,
                              .chosen_start = static_cast<uint32_t>(c_.first)};
    if (c_.keep > 0) sparse.chosen = device.Put(chosen_);
    if (c_.window > 0) {
      sparse.window_start = c_.first - std::min<size_t>(c_.first, c_.window - 1);
      sparse.window =
          device.Put(window_).Rows(sparse.window_start, window_.rows - sparse.window_start);
      sparse.sinks = device.Put(sinks_);
    }
    const std::vector<Tensor> cache = c_.period == 0
                                          ? std::vector<Tensor>()
                                          : PutPaged(device, entries_, c_.period, window_.rows);
    const Tensor query = device.Put(query_), attended = device.Empty(c_.rows, query.cols);
    device->Attention({c_.heads, c_.groups > 1 ? Tensor{.rows = c_.rows} : query, query, cache,
                       c_.first, kScale, attended, Precision::kBf16, c_.groups, sparse});
    return attended;
  });
  std::vector<std::vector<double>> expected(c_.rows * c_.heads);
  for (size_t i = 0; i < expected.size(); ++i) expected[i] = Expected(i / c_.heads, i % c_.heads);
  ExpectClose(
      out, [&](size_t r, size_t c) { return expected[r * c_.heads + c / kRank][c % kRank]; }, 3e-6);
}

}  // namespace
}  // namespace sluice::test
