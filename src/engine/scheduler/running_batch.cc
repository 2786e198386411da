#include "engine/scheduler/running_batch.h"

#include <algorithm>

namespace sluice {

RunningBatch::RunningBatch(Engine& engine, SequenceMemory& room, const BatchPlan& plan)
    : engine_(engine),
      memory_(room),
      rows_(plan.rows()),
      has_prompts_(!plan.nodes.empty()),
      start_(engine.runner().Totals()) {
  // All spare states go before any new one is made.
  for (const PrefixNode& planned : plan.nodes) {
    Node& node = nodes_.emplace_back();
    std::tie(node.from, node.to, node.saved) = std::tie(planned.from, planned.to, planned.landmark);
    for (const size_t each : planned.through) node.through.push_back(plan.prompters[each]);
    for (const size_t each : planned.ending) node.ending.push_back(plan.prompters[each]);
    if (planned.parent) node.parent = &nodes_[*planned.parent];
    node.sequence = std::move(node.through.front()->sequence);
    for (const JobPtr& job : node.through) job->sequence.reset();
  }
  std::vector<Segment> segments;
  for (Node& node : nodes_) {
    if (node.parent != nullptr) node.sequence = std::make_unique<Sequence>(room.states());
    const Job& first = *node.through.front();
    const bool only_ends = node.ending.size() == node.through.size();
    node.saved &= room.prefixes().enabled() && !first.answering() &&
                  (only_ends ? first.gives_ends() : first.gives_prefixes());
    segments.push_back(
        Seat(node, std::span(first.tokens()).subspan(node.from, node.to - node.from), 0));
  }
  std::vector<std::vector<TokenId>> rows = plan.drafts;
  for (size_t i = 0; i < rows.size(); ++i) {
    const JobPtr& job = plan.decoders[i];
    Node& node = nodes_.emplace_back();
    node.sequence = std::move(job->sequence);
    node.to = job->tokens().size();
    node.from = node.to - 1;
    node.through = node.ending = {job};
    node.decodes = true;
    rows[i].insert(rows[i].begin(), job->tokens().back());
    segments.push_back(Seat(node, rows[i], rows[i].size() - 1));
  }
  pass_.emplace(engine.model(), engine.backend(), engine.store(), segments);
  for (const Node& node : nodes_) QueueImages(node);
  room.BeginPass(size());
  for (const Node& node : nodes_) {
    for (const JobPtr& job : node.ending) job->in_pass = true;
  }
}

void RunningBatch::EndPass() {
  if (pass_) memory_.EndPass(size());
  pass_.reset();
}

RunningBatch::~RunningBatch() {
  EndPass();
  for (const Node& node : nodes_) {
    for (const JobPtr& job : node.ending) job->in_pass = false;
  }
}

Segment RunningBatch::Seat(Node& node, std::span<const TokenId> tokens, size_t drafts) {
  size_t first_logits = node.to;
  for (const JobPtr& job : node.through)
    first_logits = std::min(first_logits, job->wanted_logits());
  node.owes_logits = first_logits < node.to;
  if (node.saved && node.owes_logits && !node.ending.empty()) {
    node.logits = memory_.states().New(engine_.model().vocabulary, Place::kHost);
  }
  const Request& request = node.through.front()->request();
  node.forced_routes = request.forced_routes;
  node.moe_layers = engine_.model().moe_layers;
  if (request.on_routes)
    node.routes.resize(tokens.size() * engine_.runner().route_shape().per_token());
  return {.sequence = node.sequence.get(),
          .tokens = tokens,
          .logit_rows = node.to - std::max(first_logits, node.from) + drafts,
          .listener = &node,
          .precision = node.decodes ? Precision::kFloat32 : engine_.runner().prompt_precision(),
          .speculative_rows = drafts,
          .parent = node.parent != nullptr ? node.parent->sequence.get() : nullptr};
}

void RunningBatch::QueueImages(const Node& node) {
  for (const PlacedImage& each : node.through.front()->request().images) {
    if (!each.Overlaps(node.from, node.to)) continue;
    const size_t from = std::max(each.position, node.from), to = std::min(each.end(), node.to);
    images_.Add(each.preprocessed, node.scope(), from - each.position,
                pass_->EmbeddingsOf(*node.sequence).Rows(from - node.from, to - from),
                *node.sequence);
  }
}

// A damaged picture fails only the texts that have it, and nothing of theirs may be saved.
void RunningBatch::StepImages() {
  worked_ = true;
  try {
    images_.Step();
  } catch (const Error& error) {
    if (error.kind() != ErrorKind::kInput) throw;
    std::vector<Node*> spoiled;
    for (Node& node : nodes_) {
      if (images_.NextIsFor(*node.sequence) || std::ranges::count(spoiled, node.parent) > 0)
        spoiled.push_back(&node);
    }
    for (auto node = spoiled.rbegin(); node != spoiled.rend(); ++node) {
      for (const JobPtr& job : (*node)->through) job->Fail(error);
      Drop(**node);
    }
  }
}

void RunningBatch::Drop(Node& node) {
  node.dropped = true;
  images_.Drop(*node.sequence);
  pass_->Drop(*node.sequence);
}

double RunningBatch::fraction_done() const {
  return (pass_->flops_done() + images_.flops_done()) /
         (pass_->flops_total() + images_.flops_total());
}

void RunningBatch::Step() {
  if (pass_->embedded() && !images_.done()) {
    StepImages();
  } else {
    worked_ = engine_.runner().Step(*pass_);
  }
  for (const Node& node : nodes_) {
    const Node* first = &node;
    while (first->parent != nullptr) first = first->parent;
    const auto rows = static_cast<double>(node.to - first->from);
    for (const JobPtr& job : node.ending) {
      job->OnProgress(static_cast<double>(first->from) + fraction_done() * rows);
    }
  }
}

double RunningBatch::rows_left() const {
  return static_cast<double>(rows_) * (1 - fraction_done());
}

void RunningBatch::ListSequences(std::vector<const Sequence*>& sequences) const {
  for (const Node& node : nodes_) sequences.push_back(node.sequence.get());
}

bool RunningBatch::wanted() const { return std::ranges::any_of(nodes_, &Node::wanted); }

bool RunningBatch::may_be_wanted() const { return std::ranges::any_of(nodes_, &Node::may_return); }

// A decoder's row costs little, and finishing it keeps its whole answer for the next turn.
void RunningBatch::DropUnwanted() {
  const bool under_way = 4 * rows_done() >= static_cast<double>(rows_);
  for (auto node = nodes_.rbegin(); node != nodes_.rend(); ++node) {
    const bool worth_saving = (node->decodes || (under_way && node->may_return())) &&
                              memory_.prefixes().enabled() && node->through.front()->gives_ends();
    if (!node->dropped && !node->wanted() && !worth_saving) Drop(*node);
  }
}

bool RunningBatch::Adopt(const JobPtr& job) {
  if (!job->shares()) return false;
  Node* longest = nullptr;
  for (Node& node : nodes_) {
    if (node.dropped || !node.through.front()->gives_prefixes() || node.scope() != job->scope())
      continue;
    const bool serves =
        node.Matches(*job, node.to) && (node.to < job->tokens().size() || node.owes_logits);
    if (serves && (longest == nullptr || node.to > longest->to)) longest = &node;
  }
  if (longest == nullptr || longest->to < memory_.prefixes().Longest(job->tokens(), job->scope()))
    return false;
  longest->ending.push_back(job);
  for (Node* node = longest; node != nullptr; node = node->parent) node->through.push_back(job);
  job->in_pass = true;
  job->Begin(longest->to);
  return true;
}

RunningBatch::Summary RunningBatch::Finish() {
  EndPass();
  Summary summary;
  for (Node& node : nodes_) {
    if (node.dropped) continue;
    const size_t drafted = node.sequence->tokens().size() - node.to;
    const size_t accepted = KeepDrafts(node);
    ReportRoutes(node);
    for (const JobPtr& job : node.ending) job->NotePass(node.decodes, drafted, accepted);
    ++summary.sequences;
    summary.tokens += 1 + accepted;
  }
  summary.stats = engine_.runner().Totals() - start_;
  for (Node& node : nodes_) {
    if (node.dropped) node.sequence.reset();
  }
  for (Node& node : nodes_) {
    if (!node.dropped) HandBack(node);
  }
  return summary;
}

// A text's last token has no row yet.
size_t RunningBatch::KeepDrafts(Node& node) {
  if (node.sequence->tokens().size() == node.to) return 0;
  const std::span<const TokenId> text = node.ending.back()->tokens();
  const size_t common = CommonLength(node.sequence->tokens(), text.first(text.size() - 1));
  const size_t kept = std::max(common, node.to) - node.to;
  engine_.model().Keep(engine_.backend(), *node.sequence, kept);
  return kept;
}

void RunningBatch::ReportRoutes(const Node& node) {
  const size_t width = engine_.runner().route_shape().per_token();
  for (size_t at = node.from; !node.routes.empty() && at < node.sequence->tokens().size(); ++at) {
    node.through.front()->OnRoutes(at,
                                   std::span(node.routes).subspan((at - node.from) * width, width));
  }
}

void RunningBatch::HandBack(Node& node) {
  std::unique_ptr<Sequence> sequence = std::move(node.sequence);
  std::vector<JobPtr> heirs;
  std::ranges::copy_if(node.ending, std::back_inserter(heirs), std::not_fn(&Job::over));
  if (heirs.empty()) {
    const bool ends_a_text = !node.ending.empty() && node.through.front()->gives_ends();
    if (node.saved || ends_a_text)
      memory_.Insert(std::move(*sequence), node.scope(), std::move(node.logits));
    return;
  }
  std::optional<Snapshot> copy;
  if (node.saved || heirs.size() > 1) copy = memory_.Copy(*sequence);
  heirs.front()->sequence = std::move(sequence);
  if (!copy) return;
  for (const JobPtr& heir : std::span(heirs).subspan(1)) heir->sequence = memory_.TextFrom(*copy);
  copy->logits = std::move(node.logits);
  if (node.saved) memory_.prefixes().Add(std::move(*copy), node.scope());
}

void RunningBatch::FailAll(const Error& error) {
  for (const Node& node : nodes_) {
    for (const JobPtr& job : node.ending) job->Fail(error);
  }
}

bool RunningBatch::Node::wanted() const { return !std::ranges::all_of(through, &Job::abandoned); }

bool RunningBatch::Node::may_return() const {
  return !decodes && !dropped && std::ranges::any_of(through, [](const JobPtr& job) {
    return job->request().may_return && job->shares();
  });
}

bool RunningBatch::Node::Matches(const Job& job, size_t end) const {
  return CommonLength(sequence->tokens(), job.tokens()) >= end;
}

void RunningBatch::Node::OnLogits(size_t position, std::span<const float> row) {
  if (position + 1 == to) {
    owes_logits = false;
    if (logits) std::ranges::copy(row, logits->floats().data);
  }
  for (const JobPtr& job : through) {
    if (position < to || Matches(*job, position + 1)) job->OnLogits(position, row);
  }
}

void RunningBatch::Node::OnRoute(size_t position, size_t moe_layer,
                                 std::span<const uint32_t> experts,
                                 std::span<const float> /*weights*/) {
  if (routes.empty()) return;
  std::ranges::copy(experts,
                    &routes[((position - from) * moe_layers + moe_layer) * experts.size()]);
}

std::span<const uint32_t> RunningBatch::Node::ForcedRoute(size_t position, size_t moe_layer) {
  if (forced_routes == nullptr) return {};
  return forced_routes->At(position, moe_layer);
}

}  // namespace sluice
