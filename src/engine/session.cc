#include "engine/session.h"

#include <algorithm>

#include "base/rounding.h"
#include "base/stopwatch.h"

namespace sluice {

void FailOutsideVocabulary(std::string_view id, size_t vocabulary) {
  Fail(ErrorKind::kInput, "token id {} is outside the vocabulary of {}. Use ids from 0 to {}.", id,
       vocabulary, vocabulary - 1);
}

Session::Session(Engine& engine, const SessionOptions& options)
    : engine_(engine), options_(options), claim_(engine.budget()) {}

void Session::Plan(size_t prompt_tokens) {
  if (pass_) return;
  const size_t held = sequence_ ? sequence_->tokens().size() : 0;
  const size_t positions = std::max(prompt_tokens, held + 1);
  Claim(positions, PassRows(held, positions));
}

bool Session::Load(size_t prompt_tokens, const Watcher& watcher) {
  Plan(prompt_tokens);
  if (!engine_.Load(watcher)) return false;
  Plan(prompt_tokens);  // Loading has found the blocks' true sizes, and needs its buffers no more.
  return engine_.Load(watcher);
}

Answer Session::Generate(const Request& request) {
  CheckRequest(request);
  Answer answer = {.prompt_tokens = request.prompt.size()};
  request_ = &request;
  try {
    KeepCommonPrefix(request.prompt);
    answer.cached_tokens = sequence_->tokens().size();
    bool running = true;
    Measure(answer.load, [&] { running = Load(request.prompt.size(), request.watcher); });
    if (running) Measure(answer.prefill, [&] { running = Prefill(request.prompt); });
    if (running) Measure(answer.decode, [&] { DecodeKeepingTokens(answer); });
  } catch (...) {
    pass_.reset();
    request_ = nullptr;
    throw;
  }
  request_ = nullptr;
  return answer;
}

void Session::CheckRequest(const Request& request) {
  CheckSampling(request.sampling);
  if (request.max_tokens == size_t{0}) Fail(ErrorKind::kUsage, "ask for at least one token.");
  if (request.prompt.empty()) Fail(ErrorKind::kInput, "the prompt is empty. Give it some text.");
  const size_t vocabulary = engine_.model().vocabulary;
  for (const TokenId id : request.prompt) {
    if (id < 0 || static_cast<size_t>(id) >= vocabulary) {
      FailOutsideVocabulary(std::to_string(id), vocabulary);
    }
  }
  // The last token that is generated takes no position.
  const Checkpoint& checkpoint = engine_.checkpoint();
  const size_t further = request.max_tokens.value_or(1) - 1;
  if (request.prompt.size() + std::min(further, checkpoint.max_positions) >
      checkpoint.max_positions) {
    Fail(ErrorKind::kInput,
         "a prompt of {} tokens and {} more do not fit. This model takes at most {} positions: {}. "
         "Shorten the prompt, or ask for fewer tokens.",
         request.prompt.size(), further + 1, checkpoint.max_positions,
         checkpoint.max_positions_reason);
  }
  CheckRoom(request.prompt.size() + further);
}

MemorySize Session::MemoryNeeded(size_t positions, size_t pass_rows) const {
  const Model& model = engine_.model();
  const Backend& backend = engine_.backend();
  const uint64_t sampling_bytes = model.vocabulary * (sizeof(float) + sizeof(double));
  const uint64_t route_bytes = pass_rows * engine_.route_shape().per_token() * sizeof(uint32_t);
  return model.state.Size(backend, positions) +
         (options_.can_undo ? model.state.SnapshotSize(backend) : MemorySize()) +
         Pass::Size(model, backend, pass_rows) + MemorySize{.host = sampling_bytes + route_bytes};
}

void Session::CheckRoom(size_t positions) {
  engine_.CheckRoom(claim_, MemoryNeeded(positions, 1),
                    fmt::format("a text of {} token{}", positions, positions == 1 ? "" : "s"));
}

size_t Session::PassRows(size_t from, size_t positions) {
  CheckRoom(positions);
  const size_t wanted = positions - from;
  const size_t cap = engine_.options().pass_rows;
  size_t fits = 1;
  for (size_t too_many = (cap != 0 ? std::min(cap, wanted) : wanted) + 1; fits + 1 < too_many;) {
    const size_t rows = (fits + too_many) / 2;
    (MemoryNeeded(positions, rows).Within(claim_.room()) ? fits : too_many) = rows;
  }
  // Passes of equal size leave the most room for weights.
  return DivideUp(wanted, DivideUp(wanted, fits));
}

void Session::Claim(size_t positions, size_t pass_rows) {
  engine_.Resize(claim_, MemoryNeeded(positions, pass_rows), pass_rows);
}

void Session::KeepCommonPrefix(std::span<const TokenId> prompt) {
  if (!sequence_) {
    Plan(prompt.size());
    sequence_.emplace(engine_.backend(), engine_.model().state);
  }
  const std::vector<TokenId>& held = sequence_->tokens();
  const auto common = static_cast<size_t>(std::ranges::mismatch(held, prompt).in1 - held.begin());
  const bool intact = pass_ || sequence_->settled();
  if (intact && common == held.size() && (common < prompt.size() || pass_gives_logits_)) return;

  pass_.reset();
  pass_gives_logits_ = false;
  if (before_request_.positions > std::min(common, prompt.size() - 1))
    before_request_.positions = 0;
  sequence_->Restore(before_request_);
}

bool Session::Prefill(std::span<const TokenId> prompt) {
  const size_t start = pass_ ? pass_start_ : sequence_->tokens().size();
  const auto progress = [&](double fraction_done) {
    const auto rows = static_cast<double>(sequence_->tokens().size() - pass_start_);
    const double done = static_cast<double>(pass_start_ - start) + fraction_done * rows;
    request_->watcher.progress(Task::kPrompt, done / static_cast<double>(prompt.size() - start));
  };
  if (pass_ && !FinishPass(progress)) return false;
  if (options_.can_undo && sequence_->tokens().size() < prompt.size()) {
    sequence_->Save(before_request_);
  }
  while (sequence_->tokens().size() < prompt.size()) {
    const size_t from = sequence_->tokens().size();
    const size_t rows = PassRows(from, prompt.size());
    Claim(prompt.size(), rows);
    const bool last = from + rows == prompt.size();
    StartPass(prompt.subspan(from, rows),
              request_->on_logits ? rows
              : last              ? 1
                                  : 0,
              engine_.prompt_precision());
    if (!FinishPass(progress)) return false;
  }
  return true;
}

Finish Session::Decode(std::vector<TokenId>& tokens) {
  for (;;) {
    const size_t position = sequence_->tokens().size();
    const TokenId token = tokens.emplace_back(Sample(logits_, position, request_->sampling));
    if (request_->on_token) request_->on_token(token);
    if (std::ranges::count(request_->stop_tokens, token) != 0) return Finish::kStop;
    if (tokens.size() == request_->max_tokens || position == engine_.checkpoint().max_positions) {
      return Finish::kLength;
    }
    CheckRoom(position + 1);
    Claim(position + 1, 1);
    StartPass({&token, 1}, 1, Precision::kFloat32);
    if (!FinishPass([](double) {})) return Finish::kInterrupted;
  }
}

void Session::DecodeKeepingTokens(Answer& answer) {
  try {
    answer.finish = Decode(answer.tokens);
  } catch (const Error& error) {
    if (answer.tokens.empty()) throw;
    pass_.reset();
    answer.finish = Finish::kFailed;
    answer.error = error;
  }
}

void Session::StartPass(std::span<const TokenId> tokens, size_t logit_rows, Precision precision) {
  pass_start_ = sequence_->tokens().size();
  pass_gives_logits_ = false;
  if (request_->on_routes) pass_routes_.resize(tokens.size() * engine_.route_shape().per_token());
  const Segment segment = {&*sequence_, tokens, logit_rows, this, precision};
  pass_ = std::make_unique<Pass>(engine_.model(), engine_.backend(), engine_.store(),
                                 std::span(&segment, 1));
  pass_gives_logits_ = logit_rows > 0;
}

bool Session::FinishPass(const std::function<void(double)>& progress) {
  const auto report = [&] { progress(pass_->flops_done() / pass_->flops_total()); };
  if (!engine_.Run(*pass_, request_->watcher, report)) return false;
  ++passes_;
  flops_ += pass_->flops_total();
  pass_.reset();

  const std::vector<uint32_t> routes = std::exchange(pass_routes_, {});
  const size_t width = engine_.route_shape().per_token();
  for (size_t at = 0; request_->on_routes && at < routes.size(); at += width) {
    request_->on_routes(pass_start_ + at / width, std::span(routes).subspan(at, width));
  }
  return true;
}

void Session::Measure(PhaseStats& stats, const std::function<void()>& work) {
  Store& store = engine_.store();
  const auto totals = [&]() -> PhaseStats {
    return {0,
            store.reader().waited_seconds(),
            passes_,
            flops_,
            store.spine().bytes_read(),
            store.experts().traffic(),
            engine_.backend().traffic(),
            store.reader().traffic()};
  };
  const PhaseStats before = totals();
  const Stopwatch watch;
  work();
  stats = totals();
  stats.seconds = watch.seconds();
  stats.waiting_seconds -= before.waiting_seconds;
  stats.passes -= before.passes;
  stats.flops -= before.flops;
  stats.spine_bytes -= before.spine_bytes;
  stats.experts = stats.experts - before.experts;
  stats.host_weights = stats.host_weights - before.host_weights;
  for (size_t i = 0; i < before.drives.size(); ++i) {
    stats.drives[i].bytes -= before.drives[i].bytes;
    stats.drives[i].busy_seconds -= before.drives[i].busy_seconds;
  }
}

void Session::OnLogits(size_t position, std::span<const float> logits) {
  if (position + 1 == sequence_->tokens().size()) logits_.assign(logits.begin(), logits.end());
  if (request_->on_logits) request_->on_logits(position, logits);
}

void Session::OnRoute(size_t position, size_t moe_layer, std::span<const uint32_t> experts,
                      std::span<const float> /*weights*/) {
  if (pass_routes_.empty()) return;
  const size_t row = (position - pass_start_) * engine_.model().moe_layers + moe_layer;
  std::ranges::copy(experts, &pass_routes_[row * experts.size()]);
}

std::span<const uint32_t> Session::ForcedRoute(size_t position, size_t moe_layer) {
  if (request_->forced_routes == nullptr) return {};
  return request_->forced_routes->At(position, moe_layer);
}

}  // namespace sluice
