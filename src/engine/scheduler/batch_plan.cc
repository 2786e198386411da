#include "engine/scheduler/batch_plan.h"

#include "base/bisect.h"
#include "base/rounding.h"

namespace sluice {
namespace {

std::vector<Prompt> PromptsOf(std::span<const JobPtr> jobs, bool with_breakpoints) {
  std::vector<Prompt> prompts;
  for (const JobPtr& job : jobs) {
    prompts.push_back(job->AsPrompt(job->computed()));
    if (!with_breakpoints) prompts.back().breakpoints = {};
  }
  return prompts;
}

}  // namespace

size_t RowsOfEqualPasses(size_t wanted, size_t max_rows, const std::function<bool(size_t)>& fits) {
  const size_t fitting = LargestThatFits(std::min(wanted, max_rows), fits);
  return fitting == 0 ? 0 : DivideUp(wanted, DivideUp(wanted, fitting));
}

std::vector<JobPtr> BatchPlan::jobs() const {
  std::vector<JobPtr> all = decode_jobs;
  all.insert(all.end(), prefill_jobs.begin(), prefill_jobs.end());
  return all;
}

size_t BatchPlan::WantedRows() const { return RowsOf(PlanPrompts(PromptsOf(prefill_jobs, true))); }

void BatchPlan::KeepShortPrompts(size_t max_rows) {
  std::erase_if(prefill_jobs, [&](const JobPtr& job) {
    return job->tokens().size() - job->computed() > max_rows;
  });
  while (WantedRows() > max_rows) prefill_jobs.pop_back();
}

void BatchPlan::FailAll(const Error& error) const {
  for (const JobPtr& job : jobs()) job->Fail(error);
}

size_t BatchPlan::rows() const {
  size_t rows = decode_jobs.size() + RowsOf(nodes);
  for (const std::vector<TokenId>& each : drafts) rows += each.size();
  return rows;
}

MemorySize BatchPlan::Size(SequenceMemory& memory, size_t vocabulary) const {
  const StateShape& shape = memory.states().shape();
  const Backend& backend = memory.states().backend();
  MemorySize size = memory.PassSize(rows());
  size_t blocks = 0;
  const auto extend = [&](size_t held_blocks, size_t positions) {
    blocks += std::max(shape.Blocks(positions), held_blocks) - held_blocks;
  };
  for (size_t i = 0; i < decode_jobs.size(); ++i) {
    extend(decode_jobs[i]->sequence()->blocks().size(),
           decode_jobs[i]->tokens().size() + drafts[i].size());
    size = size + shape.SpeculationSize(backend, drafts[i].size());
  }
  // Prompts that share a root node give up all sequences but one, which makes room for children.
  size_t made = 0, freed = 0;
  MemorySize images;
  for (const PrefixNode& node : nodes) {
    images = Larger(images, memory.ImagesSize(prefill_jobs[node.through.front()]->request().images,
                                              node.from, node.to));
    if (node.parent) {
      ++made;
      extend(node.from / kKvBlockPositions, node.to);
    } else {
      freed += node.through.size() - 1;
      extend(prefill_jobs[node.through.front()]->sequence()->blocks().size(), node.to);
    }
    if (!node.ending.empty()) size.host += StateMemory::HostBytes(vocabulary);
  }
  return size + images + memory.BlocksSize(blocks) +
         shape.RecurrentSize(backend) * (made - std::min(made, freed));
}

bool BatchPlan::FitNodes(size_t max_rows, const std::function<bool()>& fits) {
  // Sets `nodes` to the first pass's rows, and returns how many passes all rows would take.
  const auto plan = [&](bool with_breakpoints) -> size_t {
    const std::vector<Prompt> prompts = PromptsOf(prefill_jobs, with_breakpoints);
    const size_t wanted = RowsOf(PlanPrompts(prompts));
    const size_t rows = RowsOfEqualPasses(wanted, max_rows, [&](size_t each) {
      nodes = PlanPrompts(prompts, each);
      return fits();
    });
    nodes = PlanPrompts(prompts, rows);
    return rows == 0 ? 0 : DivideUp(wanted, rows);
  };
  // Each breakpoint takes the memory of a sequence, and is not worth many further sweeps.
  const size_t without = plan(false), with = plan(true);
  if (with == 0 || with > without + without / 4) plan(false);
  return !nodes.empty();
}

}  // namespace sluice
