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

// One row of the weights, as one of its threads goes through it.
struct Line {
  WeightView weights;
  uint first;  // The row's first group.
  uvec2 next_starts;
  GroupWords next_words;
  uint pairs[kGroupSlices];  // The present group, without its base.
  uint base;
  float chains[INPUTS];
};

void StartLine(uint number, uint steps, out Line line) {
  line.weights = WeightsOf(number);
  line.first = line.weights.first_slice / kGroupSlices + WeightRowOf(number) * steps;
  line.next_starts = LocateExtras(line.weights, line.first + min(1, steps - 1));
  line.next_words = LoadGroup(line.weights, line.first, LocateExtras(line.weights, line.first));
  [[unroll]] for (uint i = 0; i < INPUTS; ++i) line.chains[i] = 0;
}

// Starts the loads of later groups, and returns the words of this turn's.
GroupWords TakeWords(uint turn, uint steps, inout Line line) {
  const GroupWords words = line.next_words;
  line.next_words =
      LoadGroup(line.weights, line.first + min(turn + 1, steps - 1), line.next_starts);
  line.next_starts = LocateExtras(line.weights, line.first + min(turn + 2, steps - 1));
  return words;
}

void Decode(GroupWords words, uint turn, uint call, inout Line line) {
  DecodeGroup(line.weights, line.first + turn, words, call, line.pairs);
  line.base = BaseOf(words);
}

vec4 TwoSlices(Line line, uint slice) {
  return vec4(WithBase(line.pairs[slice], line.base), WithBase(line.pairs[slice + 1], line.base));
}

float Advanced(float chain, vec4 w, vec4 x) {
  return fma(w.w, x.w, fma(w.z, x.z, fma(w.y, x.y, fma(w.x, x.x, chain))));
}

void main() {
  StartJob();
  const uint team = THREAD / kChains, steps = job.cols / 512;
  vec4 x[INPUTS];
  uint64_t inputs[INPUTS];
  [[unroll]] for (uint i = 0; i < INPUTS; ++i) {
    inputs[i] = InputRow(i) + 8 * (team * 2 * kChains + CHAIN);
    x[i] = LoadStepInputs(inputs[i], 0);
  }
  Line line, second;
  StartLine(team, steps, line);
  if (kOwnLines == 2) StartLine(kTeams + team, steps, second);
  ClearFarTable();

  [[dont_unroll]] for (uint turn = 0; turn < steps; ++turn) {
    const uint own_half = turn % kHalves * INPUTS * kMatVecThreads;
    if (kOwnLines == 2) Decode(TakeWords(turn, steps, second), turn, 0, second);
    const GroupWords words = TakeWords(turn, steps, line);
    [[unroll]] for (uint i = 0; i < INPUTS; ++i) {
      step_inputs[own_half + i * kMatVecThreads + THREAD] = x[i];
      x[i] = LoadStepInputs(inputs[i], min(turn + 1, steps - 1));
    }
    Decode(words, turn, kOwnLines == 2 ? 1 : turn, line);
    [[unroll]] for (uint slice = 0; slice < kGroupSlices; slice += 2) {
      const vec4 w = TwoSlices(line, slice),
                 second_w = kOwnLines == 2 ? TwoSlices(second, slice) : w;
      [[unroll]] for (uint i = 0; i < INPUTS; ++i) {
        const vec4 own = step_inputs[own_half + CHAIN + (i * kMatVecThreads + slice / 2 * kChains)];
        line.chains[i] = Advanced(line.chains[i], w, own);
        if (kOwnLines == 2) second.chains[i] = Advanced(second.chains[i], second_w, own);
      }
    }
  }
  [[unroll]] for (uint i = 0; i < INPUTS; ++i) {
    PutSum(team, i, line.chains[i]);
    if (kOwnLines == 2) PutSum(kTeams + team, i, second.chains[i]);
  }
  StoreOutputs();
}
