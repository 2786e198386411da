// Part of kernels.cc: the matmul for prefill, which computes one chain of all outputs at a time.
//
// A chain is an ordinary matmul over a sixteenth of the columns. So with the weights transposed,
// vectors can run along the outputs and each input is a broadcast scalar. That loads a quarter as
// many bytes for each multiply-add as matmul.h does, and gives the same bits. The transposition
// pays from a few dozen input rows on.

// The register tile: the inner loop holds the sums of so many input rows by one strip of outputs.
constexpr size_t kChainTileRows = kWide ? 12 : 6;
constexpr size_t kStripWeightVectors = kIsa == Isa::kNeon ? 4 : 2;
constexpr size_t kStripWeights = kStripWeightVectors * kLanes;
constexpr size_t kChainTileFloats = kChainTileRows * kStripWeights;
// The tree that adds the 16 chains keeps at most so many unfinished sums of each output.
constexpr size_t kTreeLevels = 4;
static_assert(kChainTaskUnit % kStripWeights == 0);

using WordVec = hn::Vec<Words>;

// Packs rows from `first_row` on as one tile of [chain][tile][block][row][even, odd], with zeros
// past the last column.
void PackChainTile(Tensor in, size_t first_row, float* packed) {
  const size_t blocks = DivideUp(in.cols, kBlockCols);
  const size_t rows = std::min(kChainTileRows, in.rows - first_row);
  packed += first_row * blocks * 2;
  for (size_t block = 0; block < blocks; ++block, packed += 2 * rows) {
    const size_t col = block * kBlockCols;
    float padded[kChainTileRows][kBlockCols];
    for (size_t row = 0; row < rows; ++row) {
      for (size_t i = 0; i < kBlockCols; i += kLanes) {
        const size_t from = std::min(col + i, in.cols);
        Store(Load(in.row(first_row + row) + from, in.cols - from), padded[row] + i);
      }
    }
    for (size_t chain = 0; chain < kChains; ++chain) {
      float* to = packed + chain * in.rows * blocks * 2;
      for (size_t row = 0; row < rows; ++row)
        std::memcpy(to + 2 * row, &padded[row][2 * chain], 2 * sizeof(float));
    }
  }
}

// A task's weights in BF16, as [chain][vector of weight rows][block][lane]. A word holds the
// chain's even and odd column of the block.
struct ChainPanel {
  uint32_t* words;
  size_t blocks;
  size_t vectors;

  // The gap keeps the chains in different cache sets.
  size_t chain_words() const { return vectors * blocks * kLanes + 5 * kChains; }
  uint32_t* At(size_t chain, size_t vector, size_t block) const {
    return words + chain * chain_words() + (vector * blocks + block) * kLanes;
  }
};

HWY_INLINE void Transpose(WordVec (&rows)[kLanes]) {
  SLUICE_UNROLL for (size_t width = 1; width < kLanes; width *= 2) {
    WordVec next[kLanes];
    SLUICE_UNROLL for (size_t i = 0; i < kLanes / 2; ++i) {
      next[i] = hn::ConcatEven(Words(), rows[2 * i + 1], rows[2 * i]);
      next[kLanes / 2 + i] = hn::ConcatOdd(Words(), rows[2 * i + 1], rows[2 * i]);
    }
    SLUICE_UNROLL for (size_t i = 0; i < kLanes; ++i) rows[i] = next[i];
  }
}

// Writes one row's blocks as BF16, at every kLanes-th place of [block][row][chain].
template <typename Row>
HWY_INLINE void NarrowBlocks(const Row& row, size_t blocks, uint32_t* to) {
  Row::ForEachBlock(blocks, [&](BlockIndex block) SLUICE_INLINE_LAMBDA {
    row.PrefetchAfter(block);
    SLUICE_UNROLL for (size_t part = 0; part < kParts; ++part) {
      const WeightPair pair = row.Decode(block, part);
      const WordVec even = hn::ShiftRight<16>(hn::BitCast(Words(), pair.even));
      hn::Store(hn::Or(even, hn::BitCast(Words(), pair.odd)), Words(),
                to + block.number * kLanes * kChains + part * kLanes);
    }
  });
}

// Decodes and transposes one vector of weight rows. Rows past the last repeat it.
template <typename Stream>
HWY_NOINLINE void FillPanelVector(const Matrix& weights, size_t vector, const ChainPanel& panel) {
  using Row = typename Stream::Row;
  constexpr size_t kBlockWords = kLanes * kChains;
  alignas(64) uint32_t stretch[kPanelBlocks * kBlockWords];
  Stream stream;
  for (size_t first = 0; first < panel.blocks; first += kPanelBlocks) {
    const size_t blocks = std::min(kPanelBlocks, panel.blocks - first), col = first * kBlockCols;
    const size_t count = std::min(blocks * kBlockCols, weights.cols - col);
    const size_t whole = count / kBlockCols;
    for (size_t lane = 0; lane < kLanes; ++lane) {
      const size_t index = std::min(vector * kLanes + lane, weights.rows - 1);
      const Row row[] = {stream.Read(weights, index, col, count)};
      NarrowBlocks(row[0], whole, stretch + lane * kChains);
      if constexpr (Row::kMayBeRagged) {
        if (whole == blocks) continue;
        NarrowBlocks(PaddedEnds(row, count).rows[0], 1,
                     stretch + whole * kBlockWords + lane * kChains);
      }
    }
    for (size_t at = 0; at < blocks * kParts; ++at) {
      const size_t block = at / kParts, first_chain = at % kParts * kLanes;
      WordVec words[kLanes];
      SLUICE_UNROLL for (size_t i = 0; i < kLanes; ++i) {
        words[i] = hn::Load(Words(), stretch + block * kBlockWords + i * kChains + first_chain);
      }
      Transpose(words);
      SLUICE_UNROLL for (size_t i = 0; i < kLanes; ++i) {
        hn::Store(words[i], Words(), panel.At(first_chain + i, vector, first + block));
      }
    }
  }
}

// Widens one chain of the panel to floats, as [strip][step][weight row].
void WidenChain(const ChainPanel& panel, size_t chain, float* to) {
  for (size_t vector = 0; vector < panel.vectors; vector += kStripWeightVectors) {
    for (size_t block = 0; block < panel.blocks; ++block, to += 2 * kStripWeights) {
      SLUICE_UNROLL for (size_t v = 0; v < kStripWeightVectors; ++v) {
        const WeightPair pair = SplitBf16(hn::Load(Words(), panel.At(chain, vector + v, block)));
        Store(pair.even, to + v * kLanes);
        Store(pair.odd, to + kStripWeights + v * kLanes);
      }
    }
  }
}

// Memory that later tiles will read, and how much of it to prefetch for each block.
struct PrefetchStream {
  const void* start;
  size_t block_bytes;
};

// One chain of one register tile.
struct ChainTile {
  const float* weights;
  const float* inputs;
  size_t blocks;
  size_t chain;
  float* levels;  // The tile's unfinished sums: a stack with an entry for each set bit of `chain`.
  size_t level_floats;
  PrefetchStream next_inputs, next_weights;
};

// Computes the chain, and adds it to the sums of earlier chains as far as the tree allows. After
// the last chain, the bottom of the stack holds the outputs.
template <size_t kRows>
HWY_NOINLINE void MultiplyChainTile(const ChainTile& shared_tile) {
  ChainTile tile = shared_tile;
  const size_t depth = std::popcount(tile.chain), bottom = depth - std::countr_one(tile.chain);
  for (size_t level = bottom; level < std::max(depth, bottom + 1); ++level) {
    for (size_t at = 0; at < kRows * kStripWeights * sizeof(float); at += kLineBytes)
      Prefetch(tile.levels + level * tile.level_floats, at);
  }
  Vec sums[kRows][kStripWeightVectors];
  const auto for_each_sum = [&](const auto& fn) SLUICE_INLINE_LAMBDA {
    SLUICE_UNROLL for (size_t i = 0; i < kRows * kStripWeightVectors; ++i) {
      fn(sums[i / kStripWeightVectors][i % kStripWeightVectors], i * kLanes);
    }
  };
  for_each_sum([](Vec& sum, size_t) SLUICE_INLINE_LAMBDA { sum = Zeros(); });
  for (size_t block = 0; block < tile.blocks; ++block, tile.inputs += 2 * kRows) {
    Prefetch(tile.next_inputs.start, block * tile.next_inputs.block_bytes);
    Prefetch(tile.next_weights.start, block * tile.next_weights.block_bytes);
    SLUICE_UNROLL for (size_t step = 0; step < 2; ++step) {
      Vec weights[kStripWeightVectors];
      SLUICE_UNROLL for (size_t v = 0; v < kStripWeightVectors; ++v) {
        weights[v] = Load(tile.weights + v * kLanes);
      }
      SLUICE_UNROLL for (size_t i = 0; i < kRows; ++i) {
        const Vec input = Splat(tile.inputs[2 * i + step]);
        SLUICE_UNROLL for (size_t v = 0; v < kStripWeightVectors; ++v) {
          sums[i][v] = hn::MulAdd(weights[v], input, sums[i][v]);
        }
      }
      tile.weights += kStripWeights;
    }
  }
  for (size_t level = depth; level-- > bottom;) {
    const float* earlier = tile.levels + level * tile.level_floats;
    for_each_sum([&](Vec& sum, size_t at)
                     SLUICE_INLINE_LAMBDA { sum = hn::Add(Load(earlier + at), sum); });
  }
  float* to = tile.levels + bottom * tile.level_floats;
  for_each_sum([&](Vec& sum, size_t at) SLUICE_INLINE_LAMBDA { Store(sum, to + at); });
}

// `sums` is [tile][strip][row][weight row].
void StoreChainSums(const float* sums, size_t strips, Tensor out) {
  for (size_t row = 0; row < out.rows; ++row) {
    const float* own = sums + row / kChainTileRows * strips * kChainTileFloats +
                       row % kChainTileRows * kStripWeights;
    for (size_t col = 0; col < out.cols; col += kLanes) {
      Store(Load(own + col / kStripWeights * kChainTileFloats + col % kStripWeights),
            out.row(row) + col, out.cols - col);
    }
  }
}

void MatMulByChains(const Matrix& weights, const float* packed, Tensor out, Workspace& workspace) {
  SLUICE_CHECK(weights.fits_bf16());
  const size_t blocks = DivideUp(weights.cols, kBlockCols);
  const size_t strips = DivideUp(weights.rows, kStripWeights);
  const size_t tiles = DivideUp(out.rows, kChainTileRows);
  const size_t strip_floats = 2 * blocks * kStripWeights;
  const size_t level_floats = tiles * strips * kChainTileFloats;
  ChainPanel panel = {nullptr, blocks, strips * kStripWeightVectors};
  float* const widened = workspace.Floats(strips * strip_floats + kTreeLevels * level_floats +
                                          kChains * panel.chain_words());
  float* const levels = widened + strips * strip_floats;
  panel.words = reinterpret_cast<uint32_t*>(levels + kTreeLevels * level_floats);
  WithStream(weights, [&]<typename Stream>(std::type_identity<Stream>) HWY_ATTR {
    for (size_t vector = 0; vector < panel.vectors; ++vector)
      FillPanelVector<Stream>(weights, vector, panel);
  });

  // While a tile's inputs go through the strips, the next tile's are prefetched. While a chain goes
  // through the tiles, the next chain's weights are.
  const size_t input_bytes = DivideUp(2 * kChainTileRows * sizeof(float), strips);
  const size_t weight_bytes = DivideUp(kStripWeights * sizeof(uint32_t), tiles);
  for (size_t chain = 0; chain < kChains; ++chain) {
    WidenChain(panel, chain, widened);
    const uint32_t* next_chain = panel.At((chain + 1) % kChains, 0, 0);
    for (size_t tile = 0; tile < tiles; ++tile) {
      const size_t rows = std::min(kChainTileRows, out.rows - tile * kChainTileRows);
      const float* inputs = std::exchange(packed, packed + 2 * blocks * rows);
      for (size_t strip = 0; strip < strips; ++strip) {
        const size_t number = tile * strips + strip;
        const ChainTile work = {
            .weights = widened + strip * strip_floats,
            .inputs = inputs,
            .blocks = blocks,
            .chain = chain,
            .levels = levels + number * kChainTileFloats,
            .level_floats = level_floats,
            .next_inputs = {Offset(packed, strip * blocks * input_bytes), input_bytes},
            .next_weights = {Offset(next_chain, number * blocks * weight_bytes), weight_bytes}};
        WithConstant<kChainTileRows>(
            rows, [&](auto count) HWY_ATTR { MultiplyChainTile<count()>(work); });
      }
    }
  }
  StoreChainSums(levels, strips, out);
}
