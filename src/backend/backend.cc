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

void Backend::FeedForwards(const FeedForwardArgs& args) {
  Multiply(args.Widenings());
  Situ(args.gate, args.up, args.caps);
  Multiply(args.Narrowings());
}

}  // namespace sluice
