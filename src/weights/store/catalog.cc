#include "weights/store/catalog.h"

namespace sluice {

Block BlockOf(const MlpWeights& expert) {
  return Block::OfMatrices({expert.gate, expert.up, expert.down});
}

Sources SourcesOf(const Catalog& catalog) {
  std::vector<std::vector<Region>> regions(catalog.shards.size());
  const auto add = [&](const Block& block, Use use) {
    for (const Block::Run& run : block.runs()) regions[run.shard].push_back({run.pages, use});
  };
  for (const Block& block : catalog.spine) add(block, Use::kSpine);
  for (const auto& layer : catalog.experts) {
    for (const MlpWeights& expert : layer) add(BlockOf(expert), Use::kExpert);
  }
  add(Block(catalog.lookups), Use::kLookup);

  Sources sources;
  for (size_t i = 0; i < regions.size(); ++i) {
    sources.push_back(std::make_shared<Source>(Source{
        fmt::format("shard-{:03}", i + 1), catalog.shards[i], ChunkMap(std::move(regions[i]))}));
  }
  return sources;
}

}  // namespace sluice
