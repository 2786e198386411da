#version 460
// The operations that update each float by itself: additions, gates and activations.

#define JOB MapJob
#include "common.glsl"
#include "arithmetic.glsl"

const uint kThreads = 256;
layout(local_size_x = kThreads) in;

float Updated(float y, float x) {
  switch (job.operation) {
    case kMapAdd:
      return fma(x, job.weight, y);
    case kMapSigmoid:
      return Sigmoid(y);
    case kMapSigmoidGate:
      return Mul(y, Sigmoid(x));
    case kMapGeluTanh:
      return Mul(y, RoughlyNormalBelow(y));
    case kMapGeluErf:
      return Mul(y, NormalBelow(y));
    case kMapSqrtSoftplus:
      return Sqrt(Softplus(y));
    default:
      return Glu(y, x, job.caps);
  }
}

void main() {
  StartJob();
  const uint end = min((group + 1) * kMapFloats, job.rows * job.cols);
  [[dont_unroll]] for (uint index = group * kMapFloats + THREAD; index < end; index += kThreads) {
    const uint row = index / job.cols, col = index - row * job.cols;
    Set(job.y, row, col, Updated(Get(job.y, row, col), Get(job.x, row, col)));
  }
}
