#include "engine/shared_pass.h"

#include <algorithm>

namespace sluice {

SharedPass::SharedPass(Engine& engine, Room& room, const Lineup& lineup)
    : engine_(engine),
      room_(room),
      rows_(lineup.rows()),
      has_prompts_(!lineup.legs.empty()),
      start_(engine.Totals()) {
  // All spare states go before any new one is made.
  for (const PromptLeg& planned : lineup.legs) {
    Leg& leg = legs_.emplace_back();
    std::tie(leg.from, leg.to, leg.saved) = std::tie(planned.from, planned.to, planned.landmark);
    for (const size_t each : planned.through) leg.through.push_back(lineup.prompters[each]);
    for (const size_t each : planned.ending) leg.ending.push_back(lineup.prompters[each]);
    if (planned.parent) leg.parent = &legs_[*planned.parent];
    leg.sequence = std::move(leg.through.front()->sequence);
    for (const JobPtr& job : leg.through) job->sequence.reset();
  }
  std::vector<Segment> segments;
  for (Leg& leg : legs_) {
    if (leg.parent != nullptr) leg.sequence = std::make_unique<Sequence>(room.states());
    const Job& first = *leg.through.front();
    const bool only_ends = leg.ending.size() == leg.through.size();
    leg.saved &= room.prefixes().enabled() && !first.answering() &&
                 (only_ends ? first.gives_ends() : first.gives_prefixes());
    segments.push_back(
        Seat(leg, std::span(first.tokens()).subspan(leg.from, leg.to - leg.from), 0));
  }
  std::vector<std::vector<TokenId>> rows = lineup.drafts;
  for (size_t i = 0; i < rows.size(); ++i) {
    const JobPtr& job = lineup.decoders[i];
    Leg& leg = legs_.emplace_back();
    leg.sequence = std::move(job->sequence);
    leg.to = job->tokens().size();
    leg.from = leg.to - 1;
    leg.through = leg.ending = {job};
    leg.decodes = true;
    rows[i].insert(rows[i].begin(), job->tokens().back());
    segments.push_back(Seat(leg, rows[i], rows[i].size() - 1));
  }
  pass_.emplace(engine.model(), engine.backend(), engine.store(), segments);
  for (const Leg& leg : legs_) QueuePictures(leg);
  room.BeginPass(size());
  for (const Leg& leg : legs_) {
    for (const JobPtr& job : leg.ending) job->in_pass = true;
  }
}

void SharedPass::EndPass() {
  if (pass_) room_.EndPass(size());
  pass_.reset();
}

SharedPass::~SharedPass() {
  EndPass();
  for (const Leg& leg : legs_) {
    for (const JobPtr& job : leg.ending) job->in_pass = false;
  }
}

Segment SharedPass::Seat(Leg& leg, std::span<const TokenId> tokens, size_t drafts) {
  size_t first_logits = leg.to;
  for (const JobPtr& job : leg.through) first_logits = std::min(first_logits, job->wanted_logits());
  leg.owes_logits = first_logits < leg.to;
  if (leg.saved && leg.owes_logits && !leg.ending.empty()) {
    leg.logits = room_.states().New(engine_.model().vocabulary, Place::kHost);
  }
  const Request& request = leg.through.front()->request();
  leg.forced_routes = request.forced_routes;
  leg.moe_layers = engine_.model().moe_layers;
  if (request.on_routes) leg.routes.resize(tokens.size() * engine_.route_shape().per_token());
  return {.sequence = leg.sequence.get(),
          .tokens = tokens,
          .logit_rows = leg.to - std::max(first_logits, leg.from) + drafts,
          .listener = &leg,
          .precision = leg.decodes ? Precision::kFloat32 : engine_.prompt_precision(),
          .tentative_rows = drafts,
          .parent = leg.parent != nullptr ? leg.parent->sequence.get() : nullptr};
}

void SharedPass::QueuePictures(const Leg& leg) {
  for (const PlacedPicture& each : leg.through.front()->request().pictures) {
    if (!each.Overlaps(leg.from, leg.to)) continue;
    const size_t from = std::max(each.position, leg.from), to = std::min(each.end(), leg.to);
    pictures_.Add(each.picture, leg.scope(), from - each.position,
                  pass_->EmbeddingsOf(*leg.sequence).Rows(from - leg.from, to - from),
                  *leg.sequence);
  }
}

// A damaged picture fails only the texts that have it, and nothing of theirs may be saved.
void SharedPass::StepPictures() {
  worked_ = true;
  try {
    pictures_.Step();
  } catch (const Error& error) {
    if (error.kind() != ErrorKind::kInput) throw;
    std::vector<Leg*> spoiled;
    for (Leg& leg : legs_) {
      if (pictures_.NextIsFor(*leg.sequence) || std::ranges::count(spoiled, leg.parent) > 0)
        spoiled.push_back(&leg);
    }
    for (auto leg = spoiled.rbegin(); leg != spoiled.rend(); ++leg) {
      for (const JobPtr& job : (*leg)->through) job->Fail(error);
      Drop(**leg);
    }
  }
}

void SharedPass::Drop(Leg& leg) {
  leg.dropped = true;
  pictures_.Drop(*leg.sequence);
  pass_->Drop(*leg.sequence);
}

double SharedPass::fraction_done() const {
  return (pass_->flops_done() + pictures_.flops_done()) /
         (pass_->flops_total() + pictures_.flops_total());
}

void SharedPass::Step() {
  if (pass_->embedded() && !pictures_.done()) {
    StepPictures();
  } else {
    worked_ = engine_.Step(*pass_);
  }
  for (const Leg& leg : legs_) {
    const Leg* first = &leg;
    while (first->parent != nullptr) first = first->parent;
    const auto rows = static_cast<double>(leg.to - first->from);
    for (const JobPtr& job : leg.ending) {
      job->OnProgress(static_cast<double>(first->from) + fraction_done() * rows);
    }
  }
}

double SharedPass::rows_left() const { return static_cast<double>(rows_) * (1 - fraction_done()); }

void SharedPass::ListSequences(std::vector<const Sequence*>& sequences) const {
  for (const Leg& leg : legs_) sequences.push_back(leg.sequence.get());
}

bool SharedPass::wanted() const { return std::ranges::any_of(legs_, &Leg::wanted); }

bool SharedPass::may_be_wanted() const { return std::ranges::any_of(legs_, &Leg::may_return); }

// A decoder's row costs little, and finishing it keeps its whole answer for the next turn.
void SharedPass::DropUnwanted() {
  const bool under_way = 4 * rows_done() >= static_cast<double>(rows_);
  for (auto leg = legs_.rbegin(); leg != legs_.rend(); ++leg) {
    const bool worth_saving = (leg->decodes || (under_way && leg->may_return())) &&
                              room_.prefixes().enabled() && leg->through.front()->gives_ends();
    if (!leg->dropped && !leg->wanted() && !worth_saving) Drop(*leg);
  }
}

bool SharedPass::Adopt(const JobPtr& job) {
  if (!job->shares()) return false;
  Leg* longest = nullptr;
  for (Leg& leg : legs_) {
    if (leg.dropped || !leg.through.front()->gives_prefixes() || leg.scope() != job->scope())
      continue;
    const bool serves =
        leg.Matches(*job, leg.to) && (leg.to < job->tokens().size() || leg.owes_logits);
    if (serves && (longest == nullptr || leg.to > longest->to)) longest = &leg;
  }
  if (longest == nullptr || longest->to < room_.prefixes().Longest(job->tokens(), job->scope()))
    return false;
  longest->ending.push_back(job);
  for (Leg* leg = longest; leg != nullptr; leg = leg->parent) leg->through.push_back(job);
  job->in_pass = true;
  job->Begin(longest->to);
  return true;
}

SharedPass::Summary SharedPass::Finish() {
  EndPass();
  Summary summary;
  for (Leg& leg : legs_) {
    if (leg.dropped) continue;
    const size_t drafted = leg.sequence->tokens().size() - leg.to;
    const size_t accepted = KeepDrafts(leg);
    ReportRoutes(leg);
    for (const JobPtr& job : leg.ending) job->NotePass(leg.decodes, drafted, accepted);
    ++summary.texts;
    summary.tokens += 1 + accepted;
  }
  summary.stats = engine_.Totals() - start_;
  for (Leg& leg : legs_) {
    if (leg.dropped) leg.sequence.reset();
  }
  for (Leg& leg : legs_) {
    if (!leg.dropped) HandBack(leg);
  }
  return summary;
}

// A text's last token has no row yet.
size_t SharedPass::KeepDrafts(Leg& leg) {
  if (leg.sequence->tokens().size() == leg.to) return 0;
  const std::span<const TokenId> text = leg.ending.back()->tokens();
  const size_t common = CommonLength(leg.sequence->tokens(), text.first(text.size() - 1));
  const size_t kept = std::max(common, leg.to) - leg.to;
  engine_.model().Keep(engine_.backend(), *leg.sequence, kept);
  return kept;
}

void SharedPass::ReportRoutes(const Leg& leg) {
  const size_t width = engine_.route_shape().per_token();
  for (size_t at = leg.from; !leg.routes.empty() && at < leg.sequence->tokens().size(); ++at) {
    leg.through.front()->OnRoutes(at,
                                  std::span(leg.routes).subspan((at - leg.from) * width, width));
  }
}

void SharedPass::HandBack(Leg& leg) {
  std::unique_ptr<Sequence> sequence = std::move(leg.sequence);
  std::vector<JobPtr> heirs;
  std::ranges::copy_if(leg.ending, std::back_inserter(heirs), std::not_fn(&Job::over));
  if (heirs.empty()) {
    const bool ends_a_text = !leg.ending.empty() && leg.through.front()->gives_ends();
    if (leg.saved || ends_a_text)
      room_.Shelve(std::move(*sequence), leg.scope(), std::move(leg.logits));
    return;
  }
  std::optional<Snapshot> copy;
  if (leg.saved || heirs.size() > 1) copy = room_.Copy(*sequence);
  heirs.front()->sequence = std::move(sequence);
  if (!copy) return;
  for (const JobPtr& heir : std::span(heirs).subspan(1)) heir->sequence = room_.TextFrom(*copy);
  copy->logits = std::move(leg.logits);
  if (leg.saved) room_.prefixes().Add(std::move(*copy), leg.scope());
}

void SharedPass::FailAll(const Error& error) {
  for (const Leg& leg : legs_) {
    for (const JobPtr& job : leg.ending) job->Fail(error);
  }
}

bool SharedPass::Leg::wanted() const { return !std::ranges::all_of(through, &Job::abandoned); }

bool SharedPass::Leg::may_return() const {
  return !decodes && !dropped && std::ranges::any_of(through, [](const JobPtr& job) {
    return job->request().may_return && job->shares();
  });
}

bool SharedPass::Leg::Matches(const Job& job, size_t end) const {
  return CommonLength(sequence->tokens(), job.tokens()) >= end;
}

void SharedPass::Leg::OnLogits(size_t position, std::span<const float> row) {
  if (position + 1 == to) {
    owes_logits = false;
    if (logits) std::ranges::copy(row, logits->floats().data);
  }
  for (const JobPtr& job : through) {
    if (position < to || Matches(*job, position + 1)) job->OnLogits(position, row);
  }
}

void SharedPass::Leg::OnRoute(size_t position, size_t moe_layer, std::span<const uint32_t> experts,
                              std::span<const float> /*weights*/) {
  if (routes.empty()) return;
  std::ranges::copy(experts,
                    &routes[((position - from) * moe_layers + moe_layer) * experts.size()]);
}

std::span<const uint32_t> SharedPass::Leg::ForcedRoute(size_t position, size_t moe_layer) {
  if (forced_routes == nullptr) return {};
  return forced_routes->At(position, moe_layer);
}

}  // namespace sluice
