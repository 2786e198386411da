#version 460
// Takes one row through up to three operations: the mixing of attention residuals, an RMS norm, and
// a sigmoid gate. Its dot products keep the CPU's 16 chains.

#define JOB NormJob
#include "common.glsl"
#include "arithmetic.glsl"

const uint kThreads = 256, kChains = 16;
layout(local_size_x = kThreads) in;

// A chain's multiply-adds wait for each other, and must not wait for memory too. So a thread loads
// this many floats at once.
const uint kAtOnce = 16, kStripCols = kAtOnce * kThreads;

uint64_t gain;  // This row's.

shared float strip[kStripCols];
shared float scores[kMaxSources], weights[kMaxSources];

uint64_t SourceRow(uint source) {
  return At(View(AddressInTail(4 * source), Tail(4 * source + 2), 0), group, 0);
}

float InverseRms(float squares, float epsilon) {
  return Div(1, Sqrt(Add(Div(squares, float(job.cols)), epsilon)));
}

// Brings the sources, the probe and the gain into the cache. The chains would fetch them from
// memory in many short turns, while all threads together need only a few.
void Prefetch() {
  uint any = 0;
  [[dont_unroll]] for (uint col = 8 * THREAD; col < job.cols; col += 32 * kThreads) {
    [[dont_unroll]] for (uint first = 0; first < job.sources + 2; first += 4) {
      [[unroll]] for (uint i = 0; i < 4; ++i) {
        const uint row = first + i;
        const uint64_t source = SourceRow(min(row - 2, job.sources - 1));
        InWords from = InWords(row == 0 ? job.probe : row == 1 && gain != 0 ? gain : source);
        [[unroll]] for (uint j = 0; j < 4; ++j) any |=
            from.at[min(col + 8 * kThreads * j, job.cols - 1)];
      }
    }
  }
  // Nothing reads this value, but storing it keeps the loads.
  strip[2 * kThreads + THREAD] = uintBitsToFloat(any);
}

// Each 16 threads score one source.
void WeighSources() {
  [[dont_unroll]] for (uint first = 0; first < job.sources; first += kThreads / kChains) {
    const uint source = first + THREAD / kChains;
    float squares = 0, probed = 0;
    if (source < job.sources) {
      const uint64_t row = SourceRow(source);
      uint col = THREAD % kChains;
      [[dont_unroll]] for (; col + (kAtOnce - 1) * kChains < job.cols; col += kAtOnce * kChains) {
        InFloats x = InFloats(row + 4 * col), probe = InFloats(job.probe + 4 * col);
        vec2 loaded[kAtOnce];
        [[unroll]] for (uint i = 0; i < kAtOnce; ++i) loaded[i] =
            vec2(x.at[i * kChains], probe.at[i * kChains]);
        [[unroll]] for (uint i = 0; i < kAtOnce; ++i) {
          squares = fma(loaded[i].x, loaded[i].x, squares);
          probed = fma(loaded[i].x, loaded[i].y, probed);
        }
      }
      [[dont_unroll]] for (; col < job.cols; col += kChains) {
        const float x = InFloats(row).at[col];
        squares = fma(x, x, squares);
        probed = fma(x, InFloats(job.probe).at[col], probed);
      }
    }
    strip[THREAD] = squares;
    strip[kThreads + THREAD] = probed;
    barrier();
    if (source < job.sources && THREAD % kChains == 0) {
      scores[source] = Mul(FOLD_16(strip, kThreads + THREAD),
                           InverseRms(FOLD_16(strip, THREAD), job.mix_epsilon));
    }
    barrier();
  }
  if (THREAD < job.sources) {
    float highest = scores[0], total = 0;
    for (uint i = 1; i < job.sources; ++i) highest = max(highest, scores[i]);
    for (uint i = 0; i < job.sources; ++i) total = Add(total, Exp(Sub(scores[i], highest)));
    weights[THREAD] = Div(Exp(Sub(scores[THREAD], highest)), total);
  }
  barrier();
}

// A thread's columns of a strip. Past the end of the row it reads its first column again.
#define OWN_COL(i) (first + THREAD + (i)*kThreads)
#define READ_COL(i) (OWN_COL(i) < job.cols ? OWN_COL(i) : OWN_COL(0))

void main() {
  StartJob();
  gain = At(job.gain, group % job.gains, 0);
  const bool mixes = job.probe != 0;
  if (mixes) {
    Prefetch();
    WeighSources();
  }
  Floats y = Floats(At(job.y, group, 0));

  float chain = 0;
  [[dont_unroll]] for (uint first = 0; first < job.cols; first += kStripCols) {
    float values[kAtOnce];
    [[unroll]] for (uint i = 0; i < kAtOnce; ++i) values[i] = 0;
    [[dont_unroll]] for (uint source = 0; source < job.sources && OWN_COL(0) < job.cols; ++source) {
      Floats x = Floats(SourceRow(source));
      const float weight = mixes ? weights[source] : 0;
      [[unroll]] for (uint i = 0; i < kAtOnce; ++i) {
        const float value = x.at[READ_COL(i)];
        values[i] = mixes ? fma(value, weight, values[i]) : value;
      }
    }
    [[unroll]] for (uint i = 0; i < kAtOnce; ++i) {
      strip[THREAD + i * kThreads] = OWN_COL(i) < job.cols ? values[i] : 0;
      if (mixes && OWN_COL(i) < job.cols) y.at[OWN_COL(i)] = values[i];
    }
    barrier();
    const uint end = THREAD < kChains && gain != 0 ? min(kStripCols, job.cols - first) : 0;
    [[dont_unroll]] for (uint col = THREAD; col < end; col += kAtOnce * kChains) {
      [[unroll]] for (uint i = 0; i < kAtOnce; ++i) {
        const float x = strip[col + i * kChains];
        chain = fma(x, x, chain);
      }
    }
    barrier();
  }
  if (gain == 0) return;

  if (THREAD < kChains) strip[THREAD] = chain;
  barrier();
  if (THREAD == 0) scores[0] = InverseRms(FOLD_16(strip, 0), job.norm_epsilon);
  barrier();
  // A thread reads only the columns that it has written itself, so `y` may be the source.
  Floats x = Floats(mixes ? At(job.y, group, 0) : SourceRow(0));
  [[dont_unroll]] for (uint first = 0; OWN_COL(0) < job.cols; first += kStripCols) {
    float values[kAtOnce];
    [[unroll]] for (uint i = 0; i < kAtOnce; ++i) {
      values[i] = Mul(Mul(x.at[READ_COL(i)], scores[0]), InFloats(gain).at[READ_COL(i)]);
    }
    [[unroll]] for (uint i = 0; i < kAtOnce; ++i) {
      if (OWN_COL(i) < job.cols) y.at[OWN_COL(i)] = values[i];
    }
  }
  if (job.gate.data == 0) return;
  [[dont_unroll]] for (uint col = THREAD; col < job.cols; col += kThreads) {
    y.at[col] = Mul(y.at[col], Sigmoid(Get(job.gate, group, col)));
  }
}
