// The host's part of routing in a mixture of experts: choosing each row's top-k experts from the
// router's scores, weighing them, and grouping the rows by expert. All of it runs on the CPU, and
// gives the same bits on any machine.
#pragma once

#include <cstddef>
#include <cstdint>
#include <span>
#include <vector>

namespace sluice {

// The experts that one layer's router chose for some rows of a pass.
struct Routing {
  std::vector<uint32_t> rows;     // The number of each row within the pass.
  std::vector<uint32_t> experts;  // top_k for each row, best first.
  std::vector<float> weights;     // The weight of each entry of `experts`.
  std::vector<size_t> sequences;  // How many of the rows belong to each sequence, in turn.
};

// A use is one row going through one expert. The uses from `next` up to `end` are those of `expert`
// that are still to be computed.
struct ExpertUses {
  uint32_t expert;
  size_t next;
  size_t end;
};

struct SortedUses {
  std::vector<uint32_t> rows;       // The pass row of each use.
  std::vector<float> weights;       // The weight of each use, if the routing has weights.
  std::vector<ExpertUses> experts;  // The experts that have uses, by ascending number.
};

// Orders the uses by expert, and each expert's as in `routing`. The layer has `experts` experts.
SortedUses SortByExpert(const Routing& routing, size_t top_k, size_t experts);

// Collects, for prefetch, the experts that the rows of a pass are predicted to choose.
class Votes {
 public:
  // Adds the votes of one row, whose predicted `experts` are listed best first.
  void Add(std::span<const uint32_t> experts);
  // Returns the experts that have any vote, the likeliest first, and clears the votes.
  std::vector<uint32_t> TakeRanking();

 private:
  std::vector<float> votes_;  // By expert.
};

// Computes a softmax in place.
void Softmax(std::span<float> scores);
// Replaces the scores of `experts`, which must be distinct, by the numerators of their softmax.
void Exponentiate(std::span<float> scores, std::span<const uint32_t> experts);

// Fills `experts` with those of the highest score plus bias, best first. The lower number wins a
// tie.
void ChooseExperts(std::span<const float> scores, std::span<const float> bias,
                   std::span<uint32_t> experts);

// Sets `weights` to the scores of `experts` without the bias, made to sum to 1 if `renormalize`,
// and multiplied by `scale`.
void WeighExperts(std::span<const float> scores, std::span<const uint32_t> experts,
                  bool renormalize, float scale, std::span<float> weights);

}  // namespace sluice
