// Chooses the kernel for each matmul, and batches matmuls into launches. Rounded matmuls go through
// panels to the tensor cores. Float32 ones read their weights directly if they can, or else through
// panels.

#include <map>
#include <vector>

#include "backend/cuda/kernels/chains.cuh"

namespace sluice::cuda {
namespace {

constexpr size_t kMaxJobs = Batch<int>::kMaxJobs;

// Collects matmuls until their panels fill the workspace, and splits those that are too large.
class PanelBatch {
 public:
  PanelBatch(const Queue& queue, Precision precision, Orientation orientation)
      : queue_(queue),
        rounds_(precision == Precision::kBf16),
        orientation_(orientation),
        arena_(queue) {}

  void Add(const MatMulArgs& matmul) {
    const Matrix& weights = matmul.weights;
    if (orientation_ == Orientation::kTransposed) return AddPiece(matmul);
    // The inputs get a third of the workspace, and the weights the rest.
    const size_t all_rows = queue_.workspace.size() / Panel::Bytes(1, PanelCols(weights), 1);
    const size_t inputs =
        rounds_ ? EvenStep(matmul.in.rows, all_rows / 3, Panel::kTileRows) : matmul.in.rows;
    const size_t outputs = EvenStep(weights.rows, all_rows * 2 / 3, Panel::kWeightRows);
    for (size_t input = 0; input < matmul.in.rows; input += inputs) {
      const size_t count = std::min(inputs, matmul.in.rows - input);
      const MatMulArgs rows = {weights, matmul.in.Rows(input, count),
                               matmul.out.Rows(input, count)};
      for (size_t output = 0; output < weights.rows; output += outputs) {
        AddPiece(rows.Outputs(output, std::min(outputs, weights.rows - output)));
      }
    }
  }

  void Flush() {
    if (matmuls_.empty()) return;
    FillPanels(queue_, matmuls_);
    rounds_ ? MultiplyOnTensorCores(queue_, matmuls_)
            : MultiplyFromPanels(queue_, matmuls_, orientation_);
    matmuls_.clear();
    arena_ = Arena(queue_);
  }

 private:
  // Returns the size of equal steps through `count`, in whole units and at limit `limit` each.
  static size_t EvenStep(size_t count, size_t limit, size_t unit) {
    return RoundUp(DivideUp(count, DivideUp(count, std::max(RoundDown(limit, unit), unit))), unit);
  }

  void AddPiece(const MatMulArgs& matmul) {
    const auto& [weights, in, out, precision] = matmul;
    const size_t cols = PanelCols(weights);
    const auto shares_in = [&] {
      return !matmuls_.empty() && matmuls_.back().matmul.in == in &&
             matmuls_.back().weights.cols == cols;
    };
    const size_t bytes =
        Panel::Bytes(weights.rows, cols, Panel::kWeightRows) +
        (rounds_ && !shares_in() ? Panel::Bytes(in.rows, cols, Panel::kTileRows) : 0);
    if (matmuls_.size() == kMaxJobs || bytes > arena_.left_bytes()) Flush();
    Panel rounded = {};
    if (rounds_) {
      rounded = shares_in() ? matmuls_.back().rounded_in
                            : Panel::In(arena_, in.rows, cols, Panel::kTileRows);
    }
    matmuls_.push_back(
        {Panel::In(arena_, weights.rows, cols, Panel::kWeightRows), rounded, matmul});
  }

  const Queue& queue_;
  bool rounds_;
  Orientation orientation_;
  Arena arena_;
  std::vector<PanelMatMul> matmuls_;
};

}  // namespace

void MatMul(const Queue& queue, std::span<const MatMulArgs> matmuls, Orientation orientation) {
  // Transposed matmuls are too small a part of the work to be worth rounding.
  const bool plain = orientation == Orientation::kPlain;
  std::map<WeightFormat, std::vector<MatMulArgs>> direct;
  std::vector<MatMulArgs> rounded, others;
  for (const MatMulArgs& matmul : matmuls) {
    matmul.CheckShapes(orientation);
    SLUICE_CHECK(matmul.weights.on_device);
    if (matmul.out.rows == 0 || matmul.out.cols == 0) continue;
    if (plain && matmul.precision == Precision::kBf16) {
      rounded.push_back(matmul);
    } else {
      (plain && CanMultiplyDirectly(matmul) ? direct[matmul.weights.format] : others)
          .push_back(matmul);
    }
  }
  for (const auto& [format, all] : direct) {
    for (size_t first = 0; first < all.size(); first += kMaxJobs) {
      MultiplyDirectly(queue,
                       std::span(all).subspan(first, std::min(kMaxJobs, all.size() - first)));
    }
  }
  for (const Precision precision : {Precision::kBf16, Precision::kFloat32}) {
    PanelBatch batch(queue, precision, orientation);
    for (const MatMulArgs& matmul : precision == Precision::kBf16 ? rounded : others)
      batch.Add(matmul);
    batch.Flush();
  }
}

}  // namespace sluice::cuda
