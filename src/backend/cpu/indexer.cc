#include "backend/cpu/indexer.h"

#include <algorithm>
#include <array>
#include <bit>

#include "backend/cpu/flush_subnormals.h"
#include "base/rounding.h"

namespace sluice::cpu {
namespace {

// Rows are taken in batches whose scores are about this many for each thread.
constexpr size_t kThreadScores = 1 << 18;
// A task scores the keys of this many positions, which repays transposing its queries.
constexpr size_t kTaskPositions = 16 * kKvBlockPositions;

// Scores the keys that end in kTaskPositions positions from `start` on, for the rows from `row` on.
// A row also gets scores for keys that only later rows see.
void ScoreRange(const IndexerArgs& args, size_t row, size_t start, const Tensor& scores,
                const Kernels& kernels, Workspace& workspace) {
  const size_t heads = args.weights.cols, width = args.keys.front().cols;
  const size_t cols = RoundUp(scores.rows * heads, kernels.lanes);
  const Tensor all = {workspace.Floats((width + kKvBlockPositions) * cols),
                      width + kKvBlockPositions, cols, cols};
  std::fill_n(all.data, width * cols, 0.0f);
  for (size_t q = 0; q < scores.rows * heads; ++q) {
    const float* query = args.query.row(row + q / heads) + q % heads * width;
    for (size_t i = 0; i < width; ++i) all.row(i)[q] = query[i];
  }
  const size_t end = std::min(start + kTaskPositions, args.first_position + row + scores.rows);
  for (size_t position = start; position < end; position += kKvBlockPositions) {
    const size_t first = position / args.period;
    const size_t count = std::min(position + kKvBlockPositions, end) / args.period - first;
    if (count == 0) continue;
    const KvPlace place = PlaceOfEntry(first, args.period);
    kernels.score_keys(args.keys[place.block].Rows(place.row, count), all.Rows(0, width),
                       args.weights.Rows(row, scores.rows), all.Rows(width, count),
                       scores.Cols(first, count));
  }
}

// Finds the lowest chosen score a byte at a time, which needs no copy of the scores.
void ChooseHighest(std::span<const float> scores, std::span<float> chosen) {
  const auto rank = [](float score) { return RankOfScore(std::bit_cast<uint32_t>(score)); };
  uint32_t lowest = 0, known_bits = 0;
  size_t ties = chosen.size();  // How many scores are wanted of those that match `lowest` so far.
  for (int shift = 24; shift >= 0; shift -= 8) {
    std::array<uint32_t, 256> counts{};
    for (const float score : scores) {
      if ((rank(score) & known_bits) == lowest) ++counts[rank(score) >> shift & 0xff];
    }
    uint32_t digit = 255;
    for (; counts[digit] < ties; --digit) ties -= counts[digit];
    lowest |= digit << shift;
    known_bits |= 0xffU << shift;
  }
  auto to = chosen.begin();
  for (size_t i = 0; i < scores.size(); ++i) {
    const bool wins_tie = rank(scores[i]) == lowest && ties > 0;
    ties -= wins_tie ? 1 : 0;
    if (wins_tie || rank(scores[i]) > lowest) *to++ = static_cast<float>(i);
  }
}

}  // namespace

void ChooseKeysInParallel(const IndexerArgs& args, const Kernels& kernels, ThreadPool& pool,
                          Workspace& shared, std::span<Workspace> workspaces) {
  args.CheckShapes();
  const size_t all_rows = args.chosen.rows, keys = args.KeysSeenBy(all_rows - 1);
  const size_t batch_rows = std::clamp<size_t>(kThreadScores * pool.size() / keys, 1, all_rows);
  // Three vectors of queries fill the registers.
  const size_t tile_rows = std::max<size_t>(3 * kernels.lanes / args.weights.cols, 1);
  for (size_t first = 0; first < all_rows; first += batch_rows) {
    const size_t rows = std::min(batch_rows, all_rows - first), tiles = DivideUp(rows, tile_rows);
    const Tensor scores = {shared.Floats(batch_rows * keys), rows, keys, keys};
    const size_t ranges = DivideUp(args.first_position + first + rows, kTaskPositions);
    pool.Run(tiles * ranges, [&](size_t index, size_t worker) {
      const FlushSubnormals flush;
      const size_t row = index % tiles * tile_rows;
      ScoreRange(args, first + row, index / tiles * kTaskPositions,
                 scores.Rows(row, std::min(tile_rows, rows - row)), kernels, workspaces[worker]);
    });
    pool.Run(rows, [&](size_t row, size_t) {
      ChooseHighest({scores.row(row), args.KeysSeenBy(first + row)},
                    {args.chosen.row(first + row), args.chosen.cols});
    });
  }
}

}  // namespace sluice::cpu
