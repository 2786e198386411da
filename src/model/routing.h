#pragma once

#include <cstddef>
#include <cstdint>
#include <span>
#include <vector>

namespace sluice {

// One layer's choices for some rows of a pass.
struct Routing {
  std::vector<uint32_t> rows;
  std::vector<uint32_t> experts;  // top_k for each row, best first.
  std::vector<float> weights;     // Likewise.
  std::vector<size_t> sequences;  // How many of the rows belong to each sequence, in turn.
};

// A use is one row through one expert. These are the numbers of an expert's that are left.
struct ExpertUses {
  uint32_t expert;
  size_t next;
  size_t end;
};

struct SortedUses {
  std::vector<uint32_t> rows;       // Of each use.
  std::vector<float> weights;       // Likewise, if the routing has them.
  std::vector<ExpertUses> experts;  // Those that have any, by number.
};

SortedUses SortByExpert(const Routing& routing, size_t top_k, size_t experts);

// Which experts the rows of a pass are expected to choose.
class Votes {
 public:
  // One row's, best first.
  void Add(std::span<const uint32_t> experts);
  // Those with any vote, the likeliest first. Starts anew.
  std::vector<uint32_t> TakeRanking();

 private:
  std::vector<float> votes_;  // By expert.
};

// In place, with the same bits on any machine.
void Softmax(std::span<float> scores);

// The experts with the highest score plus bias, best first; of equals, the lower number.
void ChooseExperts(std::span<const float> scores, std::span<const float> bias,
                   std::span<uint32_t> experts);

// Their scores without the bias, made to sum to 1 if `renormalize`, times `scale`.
void WeighExperts(std::span<const float> scores, std::span<const uint32_t> experts,
                  bool renormalize, float scale, std::span<float> weights);

}  // namespace sluice
