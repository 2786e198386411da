// Chooses the shader for each matmul. Those in the fixed order read their weights as they are
// stored. The others are tiled, and packed weights are first decoded into the workspace for them.

#include <algorithm>
#include <utility>

#include "backend/formats/packed.h"
#include "backend/vulkan/kernels/kernels.h"
#include "base/rounding.h"

namespace sluice::vulkan {
namespace {

static_assert(static_cast<uint>(WeightFormat::kBf16) == kFormatBf16 &&
              static_cast<uint>(WeightFormat::kMxfp4) == kFormatMxfp4 &&
              static_cast<uint>(WeightFormat::kPacked) == kFormatPacked &&
              static_cast<uint>(WeightFormat::kInt8) == kFormatInt8 &&
              static_cast<uint>(WeightFormat::kFp8) == kFormatFp8);

constexpr size_t kGroupWeights = packed::kGroupSlices * packed::kSliceWeights;

struct MatVecShader {
  Shader shader;
  size_t inputs;  // The rows of the inputs and of the weights that a workgroup takes.
  size_t lines;
};

MatVecShader MatVecShaderFor(WeightFormat format, bool aligned, size_t rows) {
  const auto either = [&](Shader one_row, Shader four_rows, size_t lines) {
    return rows == 1 ? MatVecShader{one_row, 1, lines} : MatVecShader{four_rows, 4, lines};
  };
  switch (format) {
    case WeightFormat::kBf16:
      return either(Shader::kBf16MatVec1, Shader::kBf16MatVec4, 16);
    case WeightFormat::kInt8:
      return either(Shader::kInt8MatVec1, Shader::kInt8MatVec4, 32);
    case WeightFormat::kFp8:
      return either(Shader::kFp8MatVec1, Shader::kFp8MatVec4, 32);
    case WeightFormat::kMxfp4:
      return either(Shader::kMxfp4MatVec1, Shader::kMxfp4MatVec4, 64);
    case WeightFormat::kPacked:
      break;
  }
  if (!aligned) return either(Shader::kSlicedMatVec1, Shader::kSlicedMatVec4, 8);
  if (rows > 4) return {Shader::kPackedMatVec8, 8, 16};
  return either(Shader::kPackedMatVec1, Shader::kPackedMatVec4, rows == 1 ? 8 : 16);
}

struct TileShader {
  Shader shader;
  size_t rows;
};
constexpr TileShader kTileShaders[] = {
    {Shader::kTile64, 64}, {Shader::kTile32, 32}, {Shader::kTile16, 16}};

bool IsTiled(const MatMulArgs& matmul, Orientation orientation) {
  return orientation == Orientation::kTransposed || matmul.precision == Precision::kReordered;
}

bool MustUnpack(const MatMulArgs& matmul, Orientation orientation) {
  const Matrix& weights = matmul.weights;
  return weights.format == WeightFormat::kPacked &&
         (IsTiled(matmul, orientation) ||
          (weights.cols | weights.first_weight) % packed::kSliceWeights != 0);
}

size_t StoredBytes(const Matrix& weights) {
  if (weights.format == WeightFormat::kPacked)
    return weights.rows * weights.cols * packed::kGroupLines / 8;
  return weights.rows * weights.row_bytes() + weights.scale_bytes();
}

// The tensor that has the same bytes as BF16 weights in the workspace, or a few more.
Tensor BytesOf(const Matrix& unpacked) {
  const size_t floats = DivideUp(StoredBytes(unpacked), sizeof(float));
  return {reinterpret_cast<float*>(const_cast<std::byte*>(unpacked.data)), 1, floats, floats};
}

WeightView ViewOf(const OperationBuilder& operation, const Matrix& weights) {
  const uint64_t codes = operation.AddressOf(weights.data);
  if (const fp8::Blocks& blocks = weights.blocks; weights.format == WeightFormat::kFp8) {
    return {.codes = codes,
            .scales = operation.AddressOf(weights.scales),
            .log_rows = blocks.log_rows,
            .log_cols = blocks.log_cols,
            .scale_bytes = Word(blocks.scale_bytes()),
            .first_row = blocks.first_row};
  }
  if (weights.format != WeightFormat::kPacked)
    return {codes, weights.row_scales() != 0 ? operation.AddressOf(weights.scales) : 0};
  const packed::Parts parts = {weights.tiles};
  return {codes, codes + parts.starts_offset(), codes + parts.extras_offset(),
          Word(weights.first_weight / packed::kSliceWeights),
          static_cast<uint>(weights.first_extra)};
}

bool HasAlignedRows(const View& view) {
  return (view.data | sizeof(float) * view.stride) % 16 == 0;
}

bool AllowsWholeWords(const Matrix& weights, const WeightView& view) {
  if (weights.format == WeightFormat::kPacked)
    return (weights.cols | weights.first_weight) % kGroupWeights == 0;
  // The shader then takes one scale for each 128 columns.
  if (weights.format == WeightFormat::kFp8) return view.codes % 4 == 0 && view.log_cols >= 7;
  return (view.codes | view.scales | weights.row_bytes() | weights.row_scales()) % 4 == 0;
}

// Whether one thread can decode both matrices in the same way.
bool HaveOneForm(const Matrix& a, const Matrix& b) {
  return a.format == b.format && a.blocks.log_cols == b.blocks.log_cols &&
         a.blocks.type == b.blocks.type;
}

// Adds the decoding of packed `weights` into `room`, and returns the view that they then have.
Matrix AddUnpacking(OperationBuilder& operation, const Matrix& weights, const Tensor& room) {
  const size_t groups = room.cols * 2 / kGroupWeights;
  const UnpackJob job = {ViewOf(operation, weights), operation.Writes(room).data,
                         Word(weights.first_weight / kGroupWeights), Word(groups)};
  operation.Add(Shader::kUnpack, job, DivideUp(groups, kMatVecThreads / 16),
                {4 * groups * kGroupWeights});
  const std::byte* first =
      reinterpret_cast<std::byte*>(room.data) + 2 * (weights.first_weight % kGroupWeights);
  return {.data = first, .rows = weights.rows, .cols = weights.cols};
}

// The rows are dealt to tiles of several heights, so that few rows of any tile are idle.
void AddTiles(OperationBuilder& operation, const MatMulArgs& matmul, Orientation orientation) {
  const auto& [weights, in, out, precision] = matmul;
  size_t first = 0;
  for (const auto& [shader, tile_rows] : kTileShaders) {
    const size_t left = in.rows - first;
    const size_t tiles =
        shader == Shader::kTile16 ? DivideUp(left, tile_rows) : (left + 15) / tile_rows;
    const size_t rows = std::min(left, tiles * tile_rows);
    if (rows == 0) continue;
    TileJob job = {ViewOf(operation, weights),
                   operation.Reads(in.Rows(first, rows)),
                   operation.Writes(out.Rows(first, rows)),
                   Word(rows),
                   Word(out.cols),
                   Word(in.cols),
                   static_cast<uint>(weights.format),
                   orientation == Orientation::kTransposed};
    job.aligned = !job.transposed && in.cols % 16 == 0 && HasAlignedRows(job.x) &&
                  job.weights.codes % 8 == 0 && job.weights.scales % 2 == 0;
    operation.Add(
        shader, job, tiles * DivideUp(out.cols, kTileOutputs),
        {StoredBytes(weights), 2.0 * static_cast<double>(tiles * tile_rows * in.cols * out.cols)});
    first += rows;
  }
}

}  // namespace

void Kernels::MatMul(std::span<const MatMulArgs> matmuls, Orientation orientation) {
  OperationBuilder unpacking = Builder();
  std::vector<FusedMatMul> batch;
  size_t batch_bytes = 0;
  const auto queue_batch = [&] {
    unpacking.Queue();
    QueueMatMuls(std::exchange(batch, {}), orientation);
    batch_bytes = 0;
  };
  const auto add_unpacked = [&](MatMulArgs part) {
    const size_t weights =
        part.weights.first_weight % kGroupWeights + part.weights.rows * part.weights.cols;
    const size_t bytes = 2 * RoundUp(weights, kGroupWeights);
    if (batch_bytes + bytes > max_temporary_bytes()) queue_batch();
    batch_bytes += bytes;
    part.weights = AddUnpacking(unpacking, part.weights, Temporary(1, bytes / sizeof(float)));
    batch.push_back({part, /*unpacked=*/true});
  };

  for (const MatMulArgs& matmul : matmuls) {
    matmul.CheckShapes(orientation);
    if (matmul.out.rows == 0 || matmul.out.cols == 0) continue;
    if (!MustUnpack(matmul, orientation)) {
      batch.push_back({matmul});
    } else if (orientation == Orientation::kTransposed) {
      add_unpacked(matmul);
    } else {
      const size_t outputs = matmul.weights.rows;
      const size_t fitting =
          std::max<size_t>((max_temporary_bytes() / 2 - 2 * kGroupWeights) / matmul.in.cols, 1);
      const size_t unit = fitting >= kTileOutputs ? kTileOutputs : 1;
      const size_t step =
          RoundUp(DivideUp(outputs, DivideUp(outputs, RoundDown(fitting, unit))), unit);
      for (size_t first = 0; first < outputs; first += step)
        add_unpacked(matmul.Outputs(first, std::min(step, outputs - first)));
    }
  }
  queue_batch();
}

void Kernels::QueueMatMuls(std::vector<FusedMatMul> matmuls, Orientation orientation) {
  if (matmuls.empty()) return;
  OperationBuilder operation = Builder();
  bool fusable = true;
  for (const FusedMatMul& each : matmuls) {
    if (each.unpacked) operation.Reads(BytesOf(each.args.weights));
    const bool tiled = IsTiled(each.args, orientation);
    tiled ? AddTiles(operation, each.args, orientation) : AddMatVec(operation, each);
    fusable &= !tiled && !each.unpacked && each.then == kThenNothing;
  }
  const uint64_t number = operation.Queue();
  matmuls_ = std::move(matmuls);
  matmuls_number_ = fusable ? number : 0;
}

void Kernels::AddMatVec(OperationBuilder& operation, const FusedMatMul& matmul) {
  const auto& [weights, in, out, precision] = matmul.args;
  const bool paired = matmul.then == kThenGlu;
  MatVecJob job = {.weights = ViewOf(operation, weights),
                   .paired = paired ? ViewOf(operation, matmul.paired) : WeightView(),
                   .x = operation.Reads(in),
                   .y = operation.Writes(out),
                   .second = operation.Writes(matmul.second),
                   .rows = Word(in.rows),
                   .outputs = Word(out.cols),
                   .cols = Word(in.cols),
                   .then = matmul.then,
                   .weight = matmul.weight,
                   .caps = CapsOf(matmul.limits)};
  job.aligned = HasAlignedRows(job.x) && AllowsWholeWords(weights, job.weights) &&
                (!paired || AllowsWholeWords(matmul.paired, job.paired));
  const auto [shader, inputs, lines] = MatVecShaderFor(weights.format, job.aligned != 0, in.rows);
  const size_t matrices = paired ? 2 : 1, turns = DivideUp(in.rows, inputs);
  // Each turn decodes the weights again, and every four rows take about as long as that.
  const size_t bytes = matrices * StoredBytes(weights) * turns * (1 + inputs / 4);
  operation.Add(shader, job, turns * DivideUp(out.cols, lines / matrices), {bytes});
}

bool Kernels::FuseWithMatMul(const Tensor& out, uint then, const Tensor& second, float weight) {
  if (matmuls_.size() != 1) return false;
  FusedMatMul fused = matmuls_.front();
  // Other workgroups are still reading the input while one stores its outputs.
  if (fused.args.out != out || Overlap(second, fused.args.in) || Overlap(second, out) ||
      !queue_.Retract(matmuls_number_))
    return false;
  fused.then = then;
  fused.second = second;
  fused.weight = weight;
  QueueMatMuls({fused}, Orientation::kPlain);
  return true;
}

bool Kernels::FuseGlu(const Tensor& gate, const Tensor& up, const GluLimits& limits) {
  if (matmuls_number_ == 0) return false;
  std::vector<FusedMatMul> fused;
  size_t row = 0;  // The pairs so far give the rows of `gate` and `up` before this one.
  for (size_t i = 0; i < matmuls_.size(); ++i) {
    FusedMatMul& first = fused.emplace_back(matmuls_[i]);
    const size_t rows = first.args.in.rows;
    if (i + 1 == matmuls_.size() || row + rows > gate.rows) continue;
    const MatMulArgs& second = matmuls_[i + 1].args;
    if (first.args.out != gate.Rows(row, rows) || second.out != up.Rows(row, rows) ||
        first.args.in != second.in || !HaveOneForm(first.args.weights, second.weights))
      continue;
    first.then = kThenGlu;
    first.paired = second.weights;
    first.second = second.out;
    first.limits = limits;
    row += rows;
    ++i;
  }
  if (row != gate.rows || !queue_.Retract(matmuls_number_)) return false;
  QueueMatMuls(std::move(fused), Orientation::kPlain);
  return true;
}

}  // namespace sluice::vulkan
