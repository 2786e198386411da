// Copying, gathering and scattering rows and columns.

#include <algorithm>
#include <bit>
#include <numeric>

#include "backend/vulkan/kernels/kernels.h"
#include "base/rounding.h"

namespace sluice::vulkan {
namespace {

// Row numbers travel with a job, whose arguments are limited.
constexpr size_t kMaxListedRows = 3072;

template <typename Tail = uint32_t>
void AddCopy(OperationBuilder& operation, uint kind, const Tensor& from, const Tensor& to,
             std::span<const Tail> tail = {}) {
  const size_t floats = Word(to.rows * to.cols);
  const CopyJob job = {operation.Reads(from), operation.Writes(to), Word(to.rows), Word(to.cols),
                       kind};
  operation.Add(Shader::kCopy, job, DivideUp(floats, kMapFloats), {8 * floats}, tail);
}

}  // namespace

void Kernels::Upload(std::span<const float> from, Tensor to) {
  OperationBuilder operation = Builder();
  AddCopy(operation, kCopyTail, {}, to, from);
  operation.Queue();
}

void Kernels::Copy(std::span<const TensorCopy> copies) {
  OperationBuilder operation = Builder();
  for (const TensorCopy& copy : copies) {
    CheckSameShape(copy.from, copy.to);
    ForEachPart(copy.to, kMaxJobFloats, [&](const auto& part) {
      AddCopy(operation, kCopyRows, part(copy.from), part(copy.to));
    });
  }
  operation.Queue();
}

void Kernels::Zero(Tensor x) {
  OperationBuilder operation = Builder();
  ForEachPart(x, kMaxJobFloats,
              [&](const auto& part) { AddCopy(operation, kCopyZeros, {}, part(x)); });
  operation.Queue();
}

void Kernels::GatherRows(Tensor from, std::span<const uint32_t> rows, Tensor to) {
  SLUICE_CHECK(rows.size() == to.rows && from.cols == to.cols);
  for (const uint32_t row : rows) SLUICE_CHECK(row < from.rows);
  OperationBuilder operation = Builder();
  for (size_t first = 0; first < rows.size(); first += kMaxListedRows) {
    const size_t count = std::min(kMaxListedRows, rows.size() - first);
    AddCopy(operation, kCopyListedRows, from, to.Rows(first, count), rows.subspan(first, count));
  }
  operation.Queue();
}

void Kernels::GatherColumns(Tensor from, Tensor columns, Tensor to) {
  SLUICE_CHECK(from.rows == to.rows && columns.cols == to.cols);
  OperationBuilder operation = Builder();
  const size_t floats = Word(to.rows * to.cols);
  const CopyJob job = {.x = operation.Reads(from),
                       .y = operation.Writes(to),
                       .rows = Word(to.rows),
                       .cols = Word(to.cols),
                       .operation = kCopyListedColumns,
                       .columns = operation.Reads(columns).data};
  operation.Add(Shader::kCopy, job, DivideUp(floats, kMapFloats), {12 * floats});
  operation.Queue();
}

void Kernels::ScatterAddRows(Tensor from, std::span<const uint32_t> rows,
                             std::span<const float> weights, Tensor sum) {
  SLUICE_CHECK(rows.size() == from.rows && weights.size() == from.rows && from.cols == sum.cols);
  for (const uint32_t row : rows) SLUICE_CHECK(row < sum.rows);
  for (size_t first = 0; first < rows.size(); first += kMaxListedRows) {
    std::vector<uint32_t> order(std::min(kMaxListedRows, rows.size() - first));
    std::iota(order.begin(), order.end(), first);
    std::ranges::stable_sort(order, {}, [&](uint32_t term) { return rows[term]; });
    std::vector<uint32_t> tail;
    for (uint32_t i = 0; i < order.size(); ++i) {
      if (i == 0 || rows[order[i]] != rows[order[i - 1]])
        tail.insert(tail.end(), {rows[order[i]], i, i});
      ++tail.back();
    }
    const size_t targets = tail.size() / 3;
    for (const uint32_t term : order)
      tail.insert(tail.end(), {term, std::bit_cast<uint32_t>(weights[term])});

    OperationBuilder operation = Builder();
    const ScatterJob job = {operation.Reads(from), operation.Writes(sum), Word(targets),
                            Word(sum.cols)};
    operation.Add<ScatterJob, uint32_t>(Shader::kScatter, job,
                                        DivideUp(Word(targets * sum.cols), kPlainThreads),
                                        {16 * order.size() * sum.cols}, tail);
    operation.Queue();
  }
}

}  // namespace sluice::vulkan
