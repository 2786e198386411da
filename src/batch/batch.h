#pragma once

#include <cstddef>
#include <deque>
#include <filesystem>
#include <list>
#include <string>
#include <vector>

#include "api/exchange.h"
#include "base/stopwatch.h"
#include "batch/answer_file.h"
#include "batch/entry.h"
#include "batch/outlook.h"
#include "batch/unfinished.h"

namespace sluice::batch {

struct Options {
  api::Defaults defaults;
  std::string model_name;
  std::filesystem::path unfinished_file;  // May be empty.
};

struct Tally {
  size_t requests = 0;
  size_t answered_before = 0;
  size_t answered = 0;
  size_t failed = 0;
  std::string first_fault;
  api::Usage usage;  // Of those answered now.

  size_t ended() const { return answered_before + answered + failed; }
};

// Blank lines give none.
std::deque<Entry> ReadEntries(std::vector<std::string> lines);

// Answers the entries that the file lacks, in the order in which they end. All but the options must
// outlive it.
class Batch {
 public:
  Batch(Engine& engine, const api::Lexicon& lexicon, std::deque<Entry>& entries, AnswerFile& file,
        Options options);
  ~Batch();

  // Checks every entry, and writes the error lines. `go_on` is told the fraction done.
  bool Check(const std::function<bool(double)>& go_on);
  bool done() const { return waiting_.empty() && running_.empty(); }
  // As Scheduler::Step. Throws an Error that is the machine's fault, not a line's.
  void Step(const Watcher& watcher);

  double fraction_done() const;
  const Tally& tally() const { return tally_; }
  Scheduler& scheduler() { return scheduler_; }

 private:
  struct Running {
    Running(const Entry& from, const api::Lexicon& lexicon, api::OpenAiRequest request)
        : entry(from), form(std::move(request.form)), exchange(lexicon, std::move(request.query)) {}

    const Entry& entry;
    api::OpenAiForm form;
    api::Exchange exchange;
    double prompt_fraction = 0;
    bool done = false;
  };

  api::OpenAiRequest Read(const Entry& entry) const;
  void Admit(Entry& entry);
  void SubmitNext();
  void Record(const Running& running);
  std::string NoteFault(const Entry& entry, const std::string& fault);
  void SaveUnfinished();

  Engine& engine_;
  const api::Lexicon& lexicon_;
  std::deque<Entry>& entries_;
  AnswerFile& file_;
  Options options_;
  Unfinished unfinished_;
  Stopwatch since_saving_;
  Outlook outlook_;
  Tally tally_;
  std::deque<const Entry*> waiting_;
  std::list<Running> running_;
  Scheduler scheduler_;  // Its jobs point into the above.
};

}  // namespace sluice::batch
