// Part of kernels.cc: out[row, w] = dot(weights[w], in[row]), for weights in any format.
//
// Every output keeps its 16 chains in vectors until the end, so the kernel for a few rows (decode)
// and the one for many (prefill) do the same multiply-adds in the same order, and give the same
// bits. A step is one multiply-add of each chain: step 2b takes block b's even columns, and step 2b
// + 1 its odd ones. A part is those of the 16 chains that one vector holds.

// The register tile: the inner loop holds the sums of so many input rows by so many weight rows.
constexpr size_t kTileInputs = kManyRegisters ? 4 : 3;
constexpr size_t kTileWeights = kManyRegisters ? 6 : 4;
// A tile's weights stay in L1 as floats for this many blocks, while the inputs pass from L2.
constexpr size_t kPanelBlocks = 32;
// So many input rows share one decoding of the weights.
constexpr size_t kGroupInputs = kManyRegisters ? 64 : 66;

// Unfinished sums lie as [input][weight row][chain].
constexpr size_t kChainsStride = kMaxTaskRows * kChains;
constexpr size_t kPanelFloats = kTileWeights * kPanelBlocks * kBlockCols;
static_assert(kMaxTaskRows % kTileWeights == 0 && kMaxTaskRows % kLanes == 0);

// Packs a tile of input rows as [part][step][row][lane], with zeros past the last column.
void PackTile(Tensor in, float* packed) {
  const size_t blocks = DivideUp(in.cols, kBlockCols);
  const size_t step = in.rows * kLanes;
  for (size_t part = 0; part < kParts; ++part) {
    for (size_t block = 0; block < blocks; ++block, packed += 2 * step) {
      const size_t first = std::min(block * kBlockCols + part * 2 * kLanes, in.cols);
      const size_t middle = std::min(first + kLanes, in.cols);
      for (size_t row = 0; row < in.rows; ++row) {
        const Vec low = Load(in.row(row) + first, in.cols - first);
        const Vec high = Load(in.row(row) + middle, in.cols - middle);
        Store(hn::ConcatEven(Floats(), high, low), packed + row * kLanes);
        Store(hn::ConcatOdd(Floats(), high, low), packed + step + row * kLanes);
      }
    }
  }
}

// Adds up the 16 chains of each output.
void FinishSums(const float* chains, Tensor out) {
  for (size_t row = 0; row < out.rows; ++row) {
    for (size_t col = 0; col < out.cols; col += kLanes) {
      const Vec sums = FoldChains(chains + row * kChainsStride + col * kChains);
      Store(sums, out.row(row) + col, out.cols - col);
    }
  }
}

// The kernel for a few rows. Memory is the limit, so weights go from it straight into registers.

template <typename Row, size_t kWeights, size_t kInputs>
HWY_INLINE void AccumulateBlock(const Row (&rows)[kWeights], BlockIndex block, const float* inputs,
                                size_t part_stride, Vec (&sums)[kWeights][kInputs][kParts]) {
  SLUICE_UNROLL for (size_t part = 0; part < kParts; ++part) {
    const float* even = inputs + part * part_stride + 2 * block.number * kInputs * kLanes;
    // These are loaded once for all weight rows. The compiler would not dare to, since Decode may
    // write to memory.
    const WeightPair first = {Load(even), Load(even + kInputs * kLanes)};
    SLUICE_UNROLL for (size_t w = 0; w < kWeights; ++w) {
      const WeightPair pair = rows[w].Decode(block, part);
      SLUICE_UNROLL for (size_t i = 0; i < kInputs; ++i) {
        Vec& sum = sums[w][i][part];
        sum = hn::MulAdd(pair.even, i == 0 ? first.even : Load(even + i * kLanes), sum);
        sum = hn::MulAdd(pair.odd, i == 0 ? first.odd : Load(even + (kInputs + i) * kLanes), sum);
      }
    }
  }
}

template <typename Row, size_t kWeights, size_t kInputs>
HWY_INLINE void AccumulateBlocks(const Row (&rows)[kWeights], size_t blocks, const float* inputs,
                                 size_t part_stride, Vec (&sums)[kWeights][kInputs][kParts]) {
  Row::ForEachBlock(blocks, [&](BlockIndex block) SLUICE_INLINE_LAMBDA {
    SLUICE_UNROLL for (const Row& row : rows) row.PrefetchAfter(block);
    AccumulateBlock(rows, block, inputs, part_stride, sums);
  });
}

template <typename Stream, size_t kInputs>
HWY_NOINLINE void MultiplyFew(const Matrix& weights, const float* inputs, float* chains) {
  using Row = typename Stream::Row;
  constexpr size_t kWeights = kInputs == 1 ? Row::kStreams : kWide ? 4 : kInputs < 4 ? 2 : 1;
  constexpr size_t kBlockFloats = 2 * kInputs * kLanes;
  const size_t part_stride = RoundUp(weights.cols, kBlockCols) / kParts * kInputs;
  // Rows taken together lie far apart, so that each follows on from one before it in memory.
  const size_t spacing = DivideUp(weights.rows, kWeights);
  Stream streams[kWeights];
  for (size_t first = 0; first < spacing; ++first) {
    Vec sums[kWeights][kInputs][kParts];
    SLUICE_UNROLL for (size_t w = 0; w < kWeights; ++w) {
      SLUICE_UNROLL for (size_t i = 0; i < kInputs * kParts; ++i) {
        sums[w][i / kParts][i % kParts] = Zeros();
      }
    }
    for (size_t col = 0; col < weights.cols; col += Stream::kMaxCols) {
      const size_t count = std::min(Stream::kMaxCols, weights.cols - col);
      Row rows[kWeights];
      SLUICE_UNROLL for (size_t w = 0; w < kWeights; ++w) {
        const size_t row = std::min(first + w * spacing, weights.rows - 1);
        rows[w] = streams[w].Read(weights, row, col, count);
      }
      const float* from = inputs + col / kBlockCols * kBlockFloats;
      AccumulateBlocks(rows, count / kBlockCols, from, part_stride, sums);
      if constexpr (Row::kMayBeRagged) {
        if (count % kBlockCols == 0) continue;
        const PaddedEnds ends(rows, count);
        AccumulateBlocks(ends.rows, 1, from + count / kBlockCols * kBlockFloats, part_stride, sums);
      }
    }
    SLUICE_UNROLL for (size_t w = 0; w < kWeights; ++w) {
      SLUICE_UNROLL for (size_t i = 0; i < kInputs * kParts; ++i) {
        float* to = chains + i / kParts * kChainsStride + (first + w * spacing) * kChains;
        Store(sums[w][i / kParts][i % kParts], to + i % kParts * kLanes);
      }
    }
  }
}

// The kernel for many rows. Arithmetic is the limit, so a tile's weights are decoded once for a
// whole group of input rows.

// Writes one row's blocks into a panel of [part][step][row][lane].
template <typename Row>
HWY_INLINE void DecodeBlocks(const Row& row, size_t blocks, float* panel) {
  Row::ForEachBlock(blocks, [&](BlockIndex block) SLUICE_INLINE_LAMBDA {
    SLUICE_UNROLL for (size_t part = 0; part < kParts; ++part) {
      const WeightPair pair = row.Decode(block, part);
      float* to = panel + part * (kPanelFloats / kParts) + block.number * 2 * kTileWeights * kLanes;
      Store(pair.even, to);
      Store(pair.odd, to + kTileWeights * kLanes);
    }
  });
}

template <typename Stream>
HWY_NOINLINE void DecodePanel(const Matrix& weights, size_t first_row, size_t first_block,
                              size_t blocks, float* panel) {
  using Row = typename Stream::Row;
  static_assert(kPanelBlocks * kBlockCols <= Stream::kMaxCols);
  const size_t col = first_block * kBlockCols;
  const size_t count = std::min(blocks * kBlockCols, weights.cols - col);
  const size_t whole = count / kBlockCols;
  Stream stream;
  for (size_t w = 0; w < kTileWeights; ++w, panel += kLanes) {
    const Row row[] = {stream.Read(weights, std::min(first_row + w, weights.rows - 1), col, count)};
    DecodeBlocks(row[0], whole, panel);
    if constexpr (Row::kMayBeRagged) {
      if (whole == blocks) continue;
      DecodeBlocks(PaddedEnds(row, count).rows[0], 1, panel + whole * 2 * kTileWeights * kLanes);
    }
  }
}

// The weights and inputs that later tiles will read. They are prefetched a little in each turn of
// the inner loop, since a burst would stall it.
struct Lookahead {
  const std::byte* weights;
  size_t weight_rows;
  size_t weight_row_bytes;
  size_t weight_advance_bytes;
  const float* inputs;
  size_t input_advance_bytes;
};

// Advances one part of a register tile's chains through `blocks` blocks. If `fresh`, they start
// from zero.
template <size_t kInputs>
HWY_NOINLINE void MultiplyTile(const float* panel, const float* inputs, size_t blocks, bool fresh,
                               float* chains, const Lookahead& shared_ahead) {
  const Lookahead ahead = shared_ahead;
  Vec sums[kInputs][kTileWeights];
  SLUICE_UNROLL for (size_t i = 0; i < kInputs; ++i) {
    SLUICE_UNROLL for (size_t w = 0; w < kTileWeights; ++w) {
      sums[i][w] = fresh ? Zeros() : Load(chains + i * kChainsStride + w * kChains);
    }
  }
  for (size_t block = 0; block < blocks; ++block) {
    Prefetch(ahead.inputs, block * ahead.input_advance_bytes);
    for (size_t w = 0; w < ahead.weight_rows; ++w) {
      Prefetch(ahead.weights, w * ahead.weight_row_bytes + block * ahead.weight_advance_bytes);
    }
    SLUICE_UNROLL for (size_t step = 0; step < 2; ++step) {
      Vec x[kInputs];
      SLUICE_UNROLL for (size_t i = 0; i < kInputs; ++i) x[i] = Load(inputs + i * kLanes);
      SLUICE_UNROLL for (size_t w = 0; w < kTileWeights; ++w) {
        const Vec weight = Load(panel + w * kLanes);
        SLUICE_UNROLL for (size_t i = 0; i < kInputs; ++i) {
          sums[i][w] = hn::MulAdd(weight, x[i], sums[i][w]);
        }
      }
      inputs += kInputs * kLanes;
      panel += kTileWeights * kLanes;
    }
  }
  SLUICE_UNROLL for (size_t i = 0; i < kInputs; ++i) {
    SLUICE_UNROLL for (size_t w = 0; w < kTileWeights; ++w) {
      Store(sums[i][w], chains + i * kChainsStride + w * kChains);
    }
  }
}

// Takes a group of `count` packed rows through all the weights. `next_inputs` is the group after.
template <typename Stream>
void MultiplyGroup(const Matrix& weights, const float* inputs, size_t count,
                   const float* next_inputs, float* panel, float* chains) {
  const size_t all_blocks = DivideUp(weights.cols, kBlockCols);
  const size_t panel_blocks = DivideUp(all_blocks, DivideUp(all_blocks, kPanelBlocks));
  const size_t weight_tiles = DivideUp(weights.rows, kTileWeights);
  const size_t input_tiles = DivideUp(count, kTileInputs);
  const size_t rows_ahead = DivideUp(kTileWeights, input_tiles * kParts);
  constexpr size_t kTileBlockFloats = 2 * kTileInputs * kLanes;

  for (size_t first_block = 0; first_block < all_blocks; first_block += panel_blocks) {
    const size_t blocks = std::min(panel_blocks, all_blocks - first_block);
    const size_t next_block = (first_block + blocks) % all_blocks;
    for (size_t weight_tile = 0; weight_tile < weight_tiles; ++weight_tile) {
      DecodePanel<Stream>(weights, weight_tile * kTileWeights, first_block, blocks, panel);

      const bool last_tile = weight_tile + 1 == weight_tiles;
      Lookahead ahead = {.weights = last_tile
                                        ? Stream::Place(weights, 0, next_block * kBlockCols)
                                        : Stream::Place(weights, (weight_tile + 1) * kTileWeights,
                                                        first_block * kBlockCols),
                         .weight_row_bytes = weights.cols * Stream::kStoredBlockBytes / kBlockCols,
                         .weight_advance_bytes = Stream::kStoredBlockBytes,
                         .input_advance_bytes = kTileBlockFloats * sizeof(float) / weight_tiles};
      const float* inputs_ahead = (next_block == 0 ? next_inputs : inputs) +
                                  next_block * kTileBlockFloats +
                                  weight_tile * panel_blocks * kTileBlockFloats / weight_tiles;
      size_t rows_left = kTileWeights;

      for (size_t first = 0; first < count; first += kTileInputs) {
        const size_t tile_rows = std::min(kTileInputs, count - first);
        for (size_t part = 0; part < kParts; ++part) {
          const size_t tile_start = first * all_blocks * kBlockCols;
          const size_t block_floats = 2 * tile_rows * kLanes;
          ahead.inputs = inputs_ahead + tile_start + part * all_blocks * block_floats;
          ahead.weight_rows = std::min(rows_ahead, rows_left);
          WithConstant<kTileInputs>(tile_rows, [&](auto rows) HWY_ATTR {
            MultiplyTile<rows()>(
                panel + part * (kPanelFloats / kParts),
                inputs + tile_start + (part * all_blocks + first_block) * block_floats, blocks,
                first_block == 0,
                chains + first * kChainsStride + weight_tile * kTileWeights * kChains +
                    part * kLanes,
                ahead);
          });
          ahead.weights += ahead.weight_rows * ahead.weight_row_bytes;
          rows_left -= ahead.weight_rows;
        }
      }
    }
  }
}

template <typename Stream>
void MultiplyAs(const Matrix& weights, const float* packed, Tensor out, Workspace& workspace) {
  float* panel = workspace.Floats(kPanelFloats + kGroupInputs * kChainsStride);
  float* chains = panel + kPanelFloats;
  if (out.rows <= kTileInputs) {
    WithConstant<kTileInputs>(out.rows, [&](auto rows) HWY_ATTR {
      MultiplyFew<Stream, rows()>(weights, packed, chains);
    });
    FinishSums(chains, out);
    return;
  }
  const size_t row_floats = RoundUp(weights.cols, kBlockCols);
  const size_t group = RoundUp(DivideUp(out.rows, DivideUp(out.rows, kGroupInputs)), kTileInputs);
  for (size_t first = 0; first < out.rows; first += group) {
    const size_t count = std::min(group, out.rows - first);
    // After the last group, this thread most likely starts over with other weights.
    const size_t next = (first + count) % out.rows;
    MultiplyGroup<Stream>(weights, packed + first * row_floats, count, packed + next * row_floats,
                          panel, chains);
    FinishSums(chains, out.Rows(first, count));
  }
}

// Calls fn(std::type_identity<Stream>) for the Stream that decodes `weights`. weights.h says what a
// Stream provides.
template <typename Fn>
void WithStream(const Matrix& weights, const Fn& fn) {
  switch (weights.format) {
    case WeightFormat::kBf16:
      return fn(std::type_identity<PlainStream<Bf16Row>>());
    case WeightFormat::kMxfp4:
      return fn(std::type_identity<PlainStream<Mxfp4Row>>());
    case WeightFormat::kInt8:
      return fn(std::type_identity<PlainStream<Int8Row>>());
    case WeightFormat::kFp8:
      return fn(std::type_identity<Fp8Stream>());
    case WeightFormat::kPacked:
      if (weights.cols % packed::kTileWeights == 0)
        return fn(std::type_identity<WholeTileStream>());
      return fn(std::type_identity<UnpackingStream>());
  }
}

void MatMul(const Matrix& weights, const float* packed, Tensor out, Workspace& workspace) {
  SLUICE_CHECK(weights.rows <= kMaxTaskRows);
  WithStream(weights, [&]<typename Stream>(std::type_identity<Stream>)
                          HWY_ATTR { MultiplyAs<Stream>(weights, packed, out, workspace); });
}
