#version 460
// Multiplies packed weights, whose rows are whole groups, by a few aligned inputs in the fixed
// order. Each of a line's 16 threads has one chain. With several inputs it has that chain of two
// lines, so that an input that it loads serves both.

#define JOB MatVecJob
#include "common.glsl"
#include "arithmetic.glsl"
#include "packed.glsl"

layout(local_size_x = kMatVecThreads) in;

const uint kOwnLines = INPUTS == 1 ? 1 : 2, kTeams = kMatVecThreads / kChains;
const uint kLineThreads = kChains, kLines = kOwnLines * kTeams;
#define FOLD FOLD_16
#include "matvec.glsl"

// All lines take the same inputs in each step, which pass through here. A vector has one chain's
// pairs of two slices. Decoding a line has a barrier, so with two lines the inputs are replaced
// between those barriers. With one line, steps use two halves in turn.
const uint kHalves = 2 / kOwnLines;
shared vec4 step_inputs[kHalves * INPUTS * kMatVecThreads];

vec4 LoadStepInputs(uint64_t own, uint turn) {
  InFloats2 from = InFloats2(own + 4 * 512 * turn);
  return vec4(from.at[0], from.at[kChains]);
}

void main() {
  StartJob();
  const uint steps = job.cols / 512;
  vec4 x[INPUTS];
  uint64_t inputs[INPUTS];
  [[unroll]] for (uint i = 0; i < INPUTS; ++i) {
    inputs[i] = InputRow(i) + 8 * (THREAD / kChains * 2 * kChains + CHAIN);
    x[i] = LoadStepInputs(inputs[i], 0);
  }
  WeightView weights[kOwnLines];
  uint first[kOwnLines];
  uvec2 next_starts[kOwnLines];
  GroupWords next_words[kOwnLines];
  float chains[kOwnLines][INPUTS];
  [[unroll]] for (uint own = 0; own < kOwnLines; ++own) {
    const uint line = own * kTeams + THREAD / kChains;
    weights[own] = WeightsOf(line);
    first[own] = weights[own].first_slice / kGroupSlices + WeightRowOf(line) * steps;
    next_starts[own] = LocateExtras(weights[own], first[own] + min(1, steps - 1));
    next_words[own] = LoadGroup(weights[own], first[own], LocateExtras(weights[own], first[own]));
    [[unroll]] for (uint i = 0; i < INPUTS; ++i) chains[own][i] = 0;
  }
  ClearFarTable();

  [[dont_unroll]] for (uint turn = 0; turn < steps; ++turn) {
    const uint own_half = turn % kHalves * INPUTS * kMatVecThreads, next = min(turn + 1, steps - 1);
    uint pairs[kOwnLines][kGroupSlices], bases[kOwnLines];
    [[unroll]] for (uint own = 0; own < kOwnLines; ++own) {
      const GroupWords words = next_words[own];
      next_words[own] = LoadGroup(weights[own], first[own] + next, next_starts[own]);
      next_starts[own] = LocateExtras(weights[own], first[own] + min(turn + 2, steps - 1));
      [[unroll]] for (uint i = 0; i < (own + 1 == kOwnLines ? INPUTS : 0); ++i) {
        step_inputs[own_half + i * kMatVecThreads + THREAD] = x[i];
        x[i] = LoadStepInputs(inputs[i], next);
      }
      DecodeGroup(weights[own], first[own] + turn, words, turn * kOwnLines + own, pairs[own]);
      bases[own] = BaseOf(words);
    }
    [[unroll]] for (uint slice = 0; slice < kGroupSlices; slice += 2) {
      vec4 w[kOwnLines];
      [[unroll]] for (uint own = 0; own < kOwnLines; ++own) {
        w[own] = vec4(WithBase(pairs[own][slice], bases[own]),
                      WithBase(pairs[own][slice + 1], bases[own]));
      }
      [[unroll]] for (uint i = 0; i < INPUTS; ++i) {
        const vec4 v = step_inputs[own_half + CHAIN + (i * kMatVecThreads + slice / 2 * kChains)];
        [[unroll]] for (uint own = 0; own < kOwnLines; ++own) {
          const vec4 u = w[own];
          chains[own][i] =
              fma(u.w, v.w, fma(u.z, v.z, fma(u.y, v.y, fma(u.x, v.x, chains[own][i]))));
        }
      }
    }
  }
  [[unroll]] for (uint at = 0; at < kOwnLines * INPUTS; ++at) {
    PutSum(at / INPUTS * kTeams + THREAD / kChains, at % INPUTS, chains[at / INPUTS][at % INPUTS]);
  }
  StoreOutputs();
}
