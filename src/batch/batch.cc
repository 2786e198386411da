#include "batch/batch.h"

#include <map>

#include <nlohmann/json.hpp>

#include "api/dialects/openai_response.h"

namespace sluice::batch {
namespace {

constexpr double kSavingSeconds = 20;
// The scheduler looks among them for prompts that begin alike.
constexpr size_t kFurtherWaiting = 64;

}  // namespace

std::deque<Entry> ReadEntries(std::vector<std::string> lines) {
  std::deque<Entry> entries;
  std::map<std::string, size_t> numbers;
  for (size_t i = 0; i < lines.size(); ++i) {
    if (WithoutByteOrderMark(lines[i]).find_first_not_of(" \t\r") == std::string::npos) continue;
    Entry& entry = entries.emplace_back(ReadEntry(i + 1, std::move(lines[i])));
    if (!entry.custom_id) continue;
    if (const auto [first, is_new] = numbers.emplace(*entry.custom_id, entry.number); !is_new) {
      entry.fault = fmt::format("custom_id {} is also that of line {}. Give each line its own.",
                                QuoteJson(first->first), first->second);
      entry.custom_id.reset();
    }
  }
  return entries;
}

Batch::Batch(Engine& engine, const api::Lexicon& lexicon, std::deque<Entry>& entries,
             AnswerFile& file, Options options)
    : engine_(engine),
      lexicon_(lexicon),
      entries_(entries),
      file_(file),
      options_(std::move(options)),
      unfinished_(options_.unfinished_file),
      tally_{.requests = entries.size()},
      scheduler_(engine) {
  scheduler_.Plan(1);  // A budget that fits nothing is no line's fault.
}

Batch::~Batch() { SaveUnfinished(); }

api::OpenAiRequest Batch::Read(const Entry& entry) const {
  return RequestOf(entry, lexicon_, options_.defaults);
}

bool Batch::Check(const std::function<bool(double)>& go_on) {
  std::vector<std::string> faults;
  size_t changed = 0, seen = 0;
  for (Entry& entry : entries_) {
    if (!go_on(static_cast<double>(seen++) / static_cast<double>(entries_.size()))) return false;
    if (entry.custom_id && file_.answered().contains(*entry.custom_id)) {
      ++tally_.answered_before;
      changed += file_.answered().at(*entry.custom_id) != entry.key ? 1 : 0;
      continue;
    }
    if (!entry.fault) Admit(entry);
    if (entry.fault) faults.push_back(NoteFault(entry, *entry.fault));
  }
  file_.SetFaults(faults);
  if (changed > 0) {
    engine_.options().warn(
        fmt::format("{} of the requests changed after they were answered. To answer one again, "
                    "remove its line from the output.",
                    changed));
  }
  if (done()) unfinished_.Clear();
  return true;
}

void Batch::Admit(Entry& entry) {
  try {
    api::Exchange exchange(lexicon_, Read(entry).query);
    exchange.Check(scheduler_);
    for (const api::Reply& reply : exchange.replies()) {
      outlook_.Expect(reply.opening().ids.size(), exchange.query().settings.max_tokens);
    }
    waiting_.push_back(&entry);
  } catch (const Error& error) {
    entry.fault = error.what();
  }
}

std::string Batch::NoteFault(const Entry& entry, const std::string& fault) {
  if (tally_.failed++ == 0) tally_.first_fault = fmt::format("line {}: {}", entry.number, fault);
  return FaultLine(entry, fault);
}

void Batch::Step(const Watcher& watcher) {
  while (!waiting_.empty() &&
         scheduler_.waiting() < engine_.options().max_sequences + kFurtherWaiting)
    SubmitNext();
  scheduler_.Step(watcher);

  std::optional<Error> trouble;
  for (auto each = running_.begin(); each != running_.end();) {
    const std::optional<Error>& error = each->exchange.error();
    // A text that outgrew the memory alone would do so again, and hold up all lines after it.
    const bool machine_failed =
        error && error->kind() != ErrorKind::kInput && error->kind() != ErrorKind::kMemory;
    if (machine_failed) trouble = error;
    if (each->done && !machine_failed) {
      Record(*each);
      each = running_.erase(each);
    } else {
      ++each;
    }
  }
  if (trouble) throw Error(*trouble);
  if (done()) unfinished_.Clear();
  if (since_saving_.seconds() > kSavingSeconds) SaveUnfinished();
}

void Batch::SubmitNext() {
  const Entry& entry = *waiting_.front();
  waiting_.pop_front();
  Running& running = running_.emplace_back(entry, lexicon_, Read(entry));
  // Later lines would push its own states out of the cap before any next turn could use them.
  const bool among_last = waiting_.size() < engine_.options().max_sequences;
  const auto adjust = [&](size_t reply, Request& request) {
    request.keep_ends = among_last;
    if (!among_last) request.marks = {running.exchange.replies()[reply].opening().marks.system_end};
    request.guess = [this,
                     key = Unfinished::Key(entry.key, reply)](std::span<const TokenId> answer) {
      return unfinished_.Continuation(key, answer);
    };
    request.watcher.progress = [&running](Task, double fraction) {
      running.prompt_fraction = fraction;
    };
  };
  running.exchange.Submit(scheduler_, adjust, [&running] { running.done = true; });
}

void Batch::Record(const Running& running) {
  const api::Exchange& exchange = running.exchange;
  if (const std::optional<Error>& error = exchange.error()) {
    file_.Append(NoteFault(running.entry, error->what()));
  } else {
    file_.Append(
        AnswerLine(running.entry, api::OpenAiResponse(running.form, exchange, lexicon_,
                                                      running.entry.key, options_.model_name)));
    ++tally_.answered;
    tally_.usage += exchange.usage();
  }
  for (size_t i = 0; const api::Reply& reply : exchange.replies()) {
    const size_t prompt_tokens = reply.opening().ids.size();
    const std::optional<size_t> limit = exchange.query().settings.max_tokens;
    if (exchange.error()) {
      outlook_.NoteFailed(prompt_tokens, limit);
    } else {
      outlook_.NoteEnded(prompt_tokens, limit, reply.tokens().size());
    }
    unfinished_.Forget(Unfinished::Key(running.entry.key, i++));
  }
}

void Batch::SaveUnfinished() {
  for (const Running& running : running_) {
    for (size_t i = 0; const api::Reply& reply : running.exchange.replies()) {
      unfinished_.Note(Unfinished::Key(running.entry.key, i++), reply.tokens());
    }
  }
  unfinished_.Save();
  since_saving_ = Stopwatch();
}

double Batch::fraction_done() const {
  Outlook::Partial sum;
  for (const Running& running : running_) {
    for (const api::Reply& reply : running.exchange.replies()) {
      const double fraction = reply.tokens().empty() ? running.prompt_fraction : 1;
      outlook_.AddPartial(fraction * static_cast<double>(reply.opening().ids.size()),
                          running.exchange.query().settings.max_tokens, reply.tokens().size(), sum);
    }
  }
  return outlook_.Fraction(sum);
}

}  // namespace sluice::batch
