// Which kernels take a product, and how products share launches and the workspace.

#include <map>
#include <vector>

#include "backend/cuda/kernels/chains.cuh"

namespace sluice::cuda {
namespace {

constexpr size_t kMostJobs = Batch<int>::kMostJobs;

// Gathers products until their panels fill the workspace.
class PanelBatch {
 public:
  PanelBatch(const Queue& queue, Precision precision, Orientation orientation)
      : queue_(queue),
        rounds_(precision == Precision::kBf16),
        orientation_(orientation),
        arena_(queue) {}

  void Add(const Product& product) {
    const Matrix& weights = product.weights;
    if (orientation_ == Orientation::kTransposed) return AddPiece(product);
    // The inputs get a third of the workspace, and the weights the rest.
    const size_t all_rows = queue_.workspace.size() / Panel::Bytes(1, weights.cols, 1);
    const size_t inputs =
        rounds_ ? EvenStep(product.in.rows, all_rows / 3, Panel::kTileRows) : product.in.rows;
    const size_t outputs = EvenStep(weights.rows, all_rows * 2 / 3, Panel::kWeightRows);
    for (size_t input = 0; input < product.in.rows; input += inputs) {
      const size_t count = std::min(inputs, product.in.rows - input);
      const Product rows = {weights, product.in.Rows(input, count), product.out.Rows(input, count)};
      for (size_t output = 0; output < weights.rows; output += outputs) {
        AddPiece(rows.Outputs(output, std::min(outputs, weights.rows - output)));
      }
    }
  }

  void Flush() {
    if (products_.empty()) return;
    FillPanels(queue_, products_);
    rounds_ ? MultiplyOnTensorCores(queue_, products_)
            : MultiplyFromPanels(queue_, products_, orientation_);
    products_.clear();
    arena_ = Arena(queue_);
  }

 private:
  // Cuts `count` into equal steps of whole units, at most `most` each.
  static size_t EvenStep(size_t count, size_t most, size_t unit) {
    return RoundUp(DivideUp(count, DivideUp(count, std::max(RoundDown(most, unit), unit))), unit);
  }

  void AddPiece(const Product& product) {
    const auto& [weights, in, out, precision] = product;
    const auto shares_in = [&] { return !products_.empty() && products_.back().product.in == in; };
    const size_t bytes =
        Panel::Bytes(weights.rows, weights.cols, Panel::kWeightRows) +
        (rounds_ && !shares_in() ? Panel::Bytes(in.rows, in.cols, Panel::kTileRows) : 0);
    if (products_.size() == kMostJobs || bytes > arena_.left_bytes()) Flush();
    Panel rounded = {};
    if (rounds_) {
      rounded = shares_in() ? products_.back().rounded_in
                            : Panel::In(arena_, in.rows, in.cols, Panel::kTileRows);
    }
    products_.push_back(
        {Panel::In(arena_, weights.rows, weights.cols, Panel::kWeightRows), rounded, product});
  }

  const Queue& queue_;
  bool rounds_;
  Orientation orientation_;
  Arena arena_;
  std::vector<PanelProduct> products_;
};

}  // namespace

void Multiply(const Queue& queue, std::span<const Product> products, Orientation orientation) {
  // A transposed product is too small a part of the work to be worth rounding.
  const bool plain = orientation == Orientation::kPlain;
  std::map<WeightFormat, std::vector<Product>> direct;
  std::vector<Product> rounded, others;
  for (const Product& product : products) {
    product.CheckShapes(orientation);
    SLUICE_CHECK(product.weights.on_device);
    if (product.out.rows == 0 || product.out.cols == 0) continue;
    if (plain && product.precision == Precision::kBf16) {
      rounded.push_back(product);
    } else {
      (plain && CanMultiplyDirectly(product) ? direct[product.weights.format] : others)
          .push_back(product);
    }
  }
  for (const auto& [format, all] : direct) {
    for (size_t first = 0; first < all.size(); first += kMostJobs) {
      MultiplyDirectly(queue,
                       std::span(all).subspan(first, std::min(kMostJobs, all.size() - first)));
    }
  }
  for (const Precision precision : {Precision::kBf16, Precision::kFloat32}) {
    PanelBatch batch(queue, precision, orientation);
    for (const Product& product : precision == Precision::kBf16 ? rounded : others)
      batch.Add(product);
    batch.Flush();
  }
}

}  // namespace sluice::cuda
