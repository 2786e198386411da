// The operations on single rows: norms, activations, rotary positions and the mixing of attention
// residuals.

#include <algorithm>

#include "backend/vulkan/kernels/kernels.h"
#include "base/error.h"
#include "base/rounding.h"

namespace sluice::vulkan {

void Kernels::QueueNorm(FusedNorm norm) {
  OperationBuilder operation = Builder();
  std::vector<View> sources;
  sources.reserve(norm.sources.size());
  for (const Tensor& source : norm.sources) sources.push_back(operation.Reads(source));
  const NormJob job = {operation.Writes(norm.out),
                       operation.Reads(norm.gate),
                       operation.Reads(norm.probe).data,
                       operation.Reads(norm.gain),
                       Word(std::max<size_t>(norm.gain.rows, 1)),
                       0,
                       Word(sources.size()),
                       Word(norm.out.cols),
                       norm.mix_epsilon,
                       norm.norm_epsilon};
  // However short a row is, it keeps a whole workgroup.
  const size_t bytes = 16 * sources.size() * norm.out.rows * std::max<size_t>(norm.out.cols, 1024);
  operation.Add<NormJob, View>(Shader::kNorm, job, norm.out.cols == 0 ? 0 : norm.out.rows, {bytes},
                               sources);
  norm_number_ = operation.Queue();
  norm_ = std::move(norm);
}

void Kernels::MixResiduals(std::span<const Tensor> candidates, Tensor probe, float epsilon,
                           Tensor out) {
  SLUICE_CHECK(!candidates.empty() && probe.cols == out.cols);
  for (const Tensor& candidate : candidates) CheckSameShape(candidate, out);
  if (candidates.size() > kMaxSources) {
    Fail(ErrorKind::kUsage,
         "this model mixes more than {} residuals, which the GPU's shaders cannot. Pass --device "
         "cpu.",
         kMaxSources);
  }
  QueueNorm({.sources = {candidates.begin(), candidates.end()},
             .out = out,
             .probe = probe,
             .mix_epsilon = epsilon});
}

void Kernels::RmsNorm(Tensor x, Tensor gain, float epsilon, Tensor out) {
  CheckSameShape(x, out);
  SLUICE_CHECK(gain.cols == x.cols);
  const bool follows_mix = x == out && norm_.out == x && norm_.gain.rows == 0 &&
                           !Overlap(gain, out) && queue_.Retract(norm_number_);
  FusedNorm norm = follows_mix ? norm_ : FusedNorm{{x}, out};
  norm.gain = gain;
  norm.norm_epsilon = epsilon;
  QueueNorm(std::move(norm));
}

void Kernels::SigmoidGate(Tensor gate, Tensor x) {
  CheckSameShape(gate, x);
  // The norm may have taken the same floats as shorter rows, one for each head.
  const size_t width = norm_.out.cols;
  const auto as_heads = [&](const Tensor& all) {
    return all.stride == all.cols && all.cols % width == 0 ? all.Reshaped(width) : all;
  };
  if (width == 0 || norm_.gain.rows == 0 || norm_.gate.rows != 0 || as_heads(x) != norm_.out ||
      as_heads(gate).cols != width || Overlap(gate, x) || !queue_.Retract(norm_number_))
    return Map(kMapSigmoidGate, gate, x);
  FusedNorm norm = norm_;
  norm.gate = as_heads(gate);
  QueueNorm(std::move(norm));
}

void Kernels::Map(uint operation, const Tensor& x, const Tensor& y, float weight,
                  const GluLimits& limits) {
  CheckSameShape(x, y);
  OperationBuilder builder = Builder();
  ForEachPart(y, kMaxJobFloats, [&](const auto& part) {
    const Tensor own = part(y);
    const size_t floats = own.rows * own.cols;
    const MapJob job = {builder.Reads(part(x)), builder.Writes(own), Word(own.rows),
                        Word(own.cols),         operation,           weight,
                        CapsOf(limits)};
    builder.Add(Shader::kMap, job, DivideUp(floats, kMapFloats),
                {12 * floats, 200.0 * static_cast<double>(floats)});
  });
  builder.Queue();
}

void Kernels::Add(Tensor x, Tensor sum, float weight) {
  CheckSameShape(x, sum);
  if (!FuseWithMatMul(x, kThenAdd, sum, weight)) Map(kMapAdd, x, sum, weight);
}

void Kernels::Sigmoid(Tensor x) {
  if (!FuseWithMatMul(x, kThenSigmoid)) Map(kMapSigmoid, x, x);
}

void Kernels::SqrtSoftplus(Tensor x) { Map(kMapSqrtSoftplus, x, x); }

void Kernels::Gelu(Tensor x, GeluForm form) {
  Map(form == GeluForm::kErf ? kMapGeluErf : kMapGeluTanh, x, x);
}

void Kernels::Glu(Tensor gate, Tensor up, const GluLimits& limits) {
  CheckSameShape(gate, up);
  if (!FuseGlu(gate, up, limits)) Map(kMapGlu, up, gate, 0, limits);
}

void Kernels::Rope(Tensor x, size_t heads, Tensor cos_sin, RopeForm form) {
  const size_t width = x.cols / heads, pairs = cos_sin.cols / 2,
               threads = Word(x.rows * heads * pairs);
  SLUICE_CHECK(cos_sin.rows == x.rows && cos_sin.cols + form.trailing <= width);
  OperationBuilder operation = Builder();
  const RopeJob job = {operation.Writes(x),
                       operation.Reads(cos_sin),
                       Word(x.rows),
                       Word(heads),
                       Word(width),
                       Word(pairs),
                       form.pairing == Pairing::kHalves,
                       Word(form.trailing)};
  operation.Add(Shader::kRope, job, DivideUp(threads, kPlainThreads), {32 * threads});
  operation.Queue();
}

}  // namespace sluice::vulkan
