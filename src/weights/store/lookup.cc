#include "weights/store/lookup.h"

#include <algorithm>
#include <bit>
#include <cstring>

#include "weights/store/block.h"

namespace sluice {
namespace {

constexpr size_t kBatches = 4;

static_assert(std::endian::native == std::endian::little);

template <typename T>
void AppendAsStored(const std::byte* bytes, const TensorRef& tensor, std::vector<T>& values) {
  values.resize(values.size() + tensor.elements());
  std::memcpy(values.data() + values.size() - tensor.elements(), bytes, tensor.bytes());
}

// As in backend/formats/fp8.h, the codes for NaN count as numbers.
float E4m3Value(unsigned code) {
  const unsigned exponent = code >> 3 & 15, mantissa = code & 7;
  const unsigned units = exponent == 0 ? 2 * mantissa : (8 + mantissa) << exponent;
  return static_cast<float>(units) * (code < 128 ? 0x1p-10f : -0x1p-10f);
}

void AppendFloats(const std::byte* bytes, const TensorRef& tensor, std::vector<float>& floats) {
  if (tensor.dtype == DType::kBf16) {
    const std::vector<float> wide = Widened({.data = bytes, .rows = 1, .cols = tensor.elements()});
    floats.insert(floats.end(), wide.begin(), wide.end());
  } else if (tensor.dtype == DType::kE4m3) {
    for (const std::byte code : std::span(bytes, tensor.elements()))
      floats.push_back(E4m3Value(static_cast<unsigned>(code)));
  } else {
    SLUICE_CHECK(tensor.dtype == DType::kF32);
    AppendAsStored(bytes, tensor, floats);
  }
}

}  // namespace

size_t Lookup::Add(std::span<const TensorRef> tensors) {
  tensors_.insert(tensors_.end(), tensors.begin(), tensors.end());
  StartBatches();
  return tensors_.size() - tensors.size();
}

void Lookup::StartBatches() {
  while (started_ < tensors_.size() && batches_.size() < kBatches) {
    Batch batch = {started_};
    std::vector<PageRead> reads;
    size_t bytes = 0;
    for (size_t i = started_; i < tensors_.size() && bytes < kBufferBytes / kBatches; ++i) {
      const TensorRef& tensor = tensors_[i];
      const std::shared_ptr<Source>& shard = shards_[tensor.shard];
      reads.push_back({shard, shard->chunks.Widen({tensor.offset, tensor.bytes()}), bytes});
      batch.offsets.push_back(bytes + (tensor.offset - reads.back().pages.offset));
      bytes += reads.back().pages.bytes;
    }
    batch.transfer = reader_.Start(reads, Pages(bytes), Urgency::kNeeded);
    started_ += reads.size();
    batches_.push_back(std::move(batch));
  }
}

const std::byte* Lookup::Await(size_t number) {
  SLUICE_CHECK(number < tensors_.size() && number >= batches_.front().first);
  while (number >= batches_.front().first + batches_.front().offsets.size()) {
    batches_.pop_front();
    started_ = std::max(started_, number);
    StartBatches();
  }
  const Batch& batch = batches_.front();
  batch.transfer->Wait();
  return batch.transfer->data() + batch.offsets[number - batch.first];
}

std::vector<float> Lookup::Floats(size_t first, size_t count) {
  size_t elements = 0;
  for (const TensorRef& tensor : std::span(tensors_).subspan(first, count))
    elements += tensor.elements();
  std::vector<float> floats;
  floats.reserve(elements);
  for (size_t i = first; i < first + count; ++i) AppendFloats(Await(i), tensors_[i], floats);
  return floats;
}

std::vector<int64_t> Lookup::Integers(size_t first, size_t count) {
  std::vector<int64_t> integers;
  for (size_t i = first; i < first + count; ++i) {
    SLUICE_CHECK(tensors_[i].dtype == DType::kI64);
    AppendAsStored(Await(i), tensors_[i], integers);
  }
  return integers;
}

}  // namespace sluice
