#include "backend/backend.h"

namespace sluice {

std::vector<Product> FeedForwardArgs::Widenings() const {
  std::vector<Product> products;
  size_t row = 0;
  for (const FeedForward& part : parts) {
    products.push_back({part.gate, part.in, gate.Rows(row, part.in.rows), part.precision});
    products.push_back({part.up, part.in, up.Rows(row, part.in.rows), part.precision});
    row += part.in.rows;
  }
  return products;
}

std::vector<Product> FeedForwardArgs::Narrowings() const {
  std::vector<Product> products;
  size_t row = 0;
  for (const FeedForward& part : parts) {
    products.push_back({part.down, gate.Rows(row, part.in.rows), part.out, part.precision});
    row += part.in.rows;
  }
  return products;
}

LatentAttentionArgs LatentAttentionArgs::Group(size_t group, std::vector<Tensor>& blocks) const {
  const auto own = [&](const Tensor& all) {
    return all.Cols(all.cols / groups * group, all.cols / groups);
  };
  blocks.clear();
  for (const Tensor& block : cache) blocks.push_back(own(block));
  return {heads / groups, own(absorbed), own(query), blocks,
          first_position, scale,         own(out),   precision};
}

void Backend::FeedForwards(const FeedForwardArgs& args) {
  Multiply(args.Widenings());
  Situ(args.gate, args.up, args.caps);
  Multiply(args.Narrowings());
}

}  // namespace sluice
