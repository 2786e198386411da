#include "backend/backend.h"

namespace sluice {

std::vector<MatMulArgs> FeedForwardArgs::GateAndUp() const {
  std::vector<MatMulArgs> matmuls;
  size_t row = 0;
  for (const FeedForward& part : parts) {
    matmuls.push_back({part.gate, part.in, gate.Rows(row, part.in.rows), part.precision});
    matmuls.push_back({part.up, part.in, up.Rows(row, part.in.rows), part.precision});
    row += part.in.rows;
  }
  return matmuls;
}

std::vector<MatMulArgs> FeedForwardArgs::Down() const {
  std::vector<MatMulArgs> matmuls;
  size_t row = 0;
  for (const FeedForward& part : parts) {
    matmuls.push_back({part.down, gate.Rows(row, part.in.rows), part.out, part.precision});
    row += part.in.rows;
  }
  return matmuls;
}

AttentionArgs AttentionArgs::Rows(size_t first, size_t count) const {
  AttentionArgs part = *this;
  for (Tensor* each : {&part.absorbed, &part.query, &part.out}) *each = each->Rows(first, count);
  part.first_position += first;
  return part;
}

AttentionArgs AttentionArgs::Group(size_t group, std::vector<Tensor>& blocks) const {
  const auto own = [&](const Tensor& all) {
    return all.Cols(all.cols / groups * group, all.cols / groups);
  };
  blocks.clear();
  for (const Tensor& block : cache) blocks.push_back(own(block));
  AttentionArgs alone = {heads / groups, own(absorbed), own(query), blocks, first_position,
                         scale,          own(out),      precision,  1,      sparse};
  if (alone.sparse) {
    alone.sparse->window = own(alone.sparse->window);
    alone.sparse->sinks = own(alone.sparse->sinks);
  }
  return alone;
}

void Backend::FeedForwards(const FeedForwardArgs& args) {
  MatMul(args.GateAndUp());
  Glu(args.gate, args.up, args.limits);
  MatMul(args.Down());
}

// Causal attention hides nothing from the last position. So all rows are passed as one row at that
// position: each head becomes a group, and each of its queries a head of that group.
void Backend::FullAttention(const FullAttentionArgs& args) {
  const size_t rows = args.query.rows, width = args.query.cols / args.heads;
  const Tensor in = args.spare.Rows(0, 1), out = args.spare.Rows(1, 1);
  const auto of_head = [&](const Tensor& row, size_t head) {
    return row.Reshaped(width).Rows(head * rows, rows);
  };
  for (size_t i = 0; i < args.heads; ++i) Copy(args.query.Cols(i * width, width), of_head(in, i));
  std::vector<Tensor> blocks;
  for (size_t first = 0; first < args.positions; first += kKvBlockPositions)
    blocks.push_back(args.cache.Rows(first, kKvBlockPositions));
  Attention({.heads = args.heads * rows,
             .absorbed = {.rows = 1},
             .query = in,
             .cache = blocks,
             .first_position = args.positions - 1,
             .scale = args.scale,
             .out = out,
             .precision = args.precision,
             .groups = args.heads});
  for (size_t i = 0; i < args.heads; ++i) Copy(of_head(out, i), args.out.Cols(i * width, width));
}

}  // namespace sluice
