// The operations of backend/mixing.h.

#include "backend/vulkan/kernels/kernels.h"
#include "base/rounding.h"

namespace sluice::vulkan {

static_assert(kDotSegment == DotProductsArgs::kSegment);

void Kernels::MixStreams(const MixStreamsArgs& args) {
  args.CheckShapes();
  OperationBuilder operation = Builder();
  const size_t floats = Word(args.out.rows * args.out.cols);
  const MixStreamsJob job = {operation.Reads(args.x),
                             operation.Reads(args.weights),
                             operation.Writes(args.out),
                             Word(args.out.rows),
                             Word(args.out.cols),
                             Word(args.width),
                             Word(args.streams_in()),
                             args.factor,
                             args.accumulate};
  operation.Add(Shader::kMixStreams, job, DivideUp(floats, kPlainThreads),
                {8 * floats * (1 + args.streams_in())});
  operation.Queue();
}

void Kernels::DotProducts(const DotProductsArgs& args) {
  args.CheckShapes();
  OperationBuilder operation = Builder();
  const size_t outputs = args.out.rows * args.out.cols;
  const DotProductsJob job = {operation.Reads(args.x),    operation.Reads(args.vectors),
                              operation.Writes(args.out), Word(args.out.cols),
                              Word(args.x.cols),          Word(args.step)};
  // A workgroup takes as long for a short row as for 16 segments.
  operation.Add(Shader::kDotProducts, job, outputs,
                {8 * outputs * RoundUp(args.x.cols, 16 * DotProductsArgs::kSegment)});
  operation.Queue();
}

void Kernels::StreamWeights(const StreamWeightsArgs& args) {
  args.CheckShapes();
  OperationBuilder operation = Builder();
  const StreamWeightsJob job = {operation.Writes(args.logits),
                                operation.Reads(args.scale).data,
                                operation.Reads(args.bias).data,
                                Word(args.streams),
                                Word(args.iterations),
                                args.writes(),
                                args.epsilon};
  operation.Add(Shader::kStreamWeights, job, args.logits.rows,
                {8192 * args.logits.rows * args.iterations});
  operation.Queue();
}

void Kernels::Pool(const PoolArgs& args) {
  args.CheckShapes();
  OperationBuilder operation = Builder();
  const PoolJob job = {operation.Reads(args.in),   operation.Reads(args.bias),
                       operation.Writes(args.out), Word(args.out.rows),
                       Word(args.out.cols),        Word(args.bias.rows),
                       Word(args.bias.cols),       Word(args.OwnRow(0))};
  operation.Add(Shader::kPool, job, DivideUp(args.out.rows * args.out.cols, kPlainThreads),
                {32 * args.in.rows * args.in.cols});
  operation.Queue();
}

}  // namespace sluice::vulkan
