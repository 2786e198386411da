#include "tools/bench/context.h"

#include <algorithm>
#include <vector>

#include "backend/check/placed_matrix.h"
#include "base/rounding.h"

namespace sluice {

RandomContext::RandomContext(Engine& engine, size_t positions)
    : claim_(engine.memory().budget()), states_(engine.backend(), engine.model().state) {
  const StateShape& shape = states_.shape();
  const size_t blocks = DivideUp(positions, kKvBlockPositions);
  const MemorySize size = shape.SnapshotSize(blocks);
  engine.memory().CheckRoom(claim_, size, "the context");
  engine.memory().Resize(claim_, size, 1);

  // The length is a prime, so that the rows differ.
  const std::vector<float> noise = RandomFloats(100'003, 1);
  const auto random_block = [&](size_t floats) {
    StateBlockPtr block = states_.New(floats, Place::kHost);
    for (size_t at = 0; at < floats; at += noise.size())
      std::copy_n(noise.begin(), std::min(noise.size(), floats - at), block->floats().data + at);
    return block;
  };
  snapshot_.tokens.resize(positions);
  snapshot_.recurrent = random_block(shape.recurrent_floats);
  while (snapshot_.blocks.size() < blocks)
    snapshot_.blocks.push_back(random_block(shape.block_floats()));
}

}  // namespace sluice
