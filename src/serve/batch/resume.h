// Resumes a batch: matches the lines that an output already has with the entries of this run.
#pragma once

#include <filesystem>
#include <functional>
#include <string>

#include "serve/batch/answer_file.h"
#include "serve/batch/provenance.h"
#include "serve/batch/spool.h"

namespace sluice::batch {

// How this run answers an entry.
struct RunConfig {
  const Provenance& provenance;
  const api::ServedModel& served;
  const std::function<void(const std::string&)>& warn;
};

// Marks in `spool` the entries that `file` has answered, and returns their number. It changes no
// file. Throws kInput if one of those answers is not what this run would give, because it belongs
// to another request, model or settings. `go_on` is told the number so far, and may stop the
// matching.
size_t FindAnswers(AnswerFile& file, Spool& spool, const RunConfig& run, uint64_t room_bytes,
                   const std::function<bool(size_t)>& go_on);

// Returns the tag of the error lines that `input` causes in `output`. It stays the same when the
// input is edited, and when both files are moved together.
std::string InputTag(const std::string& input, const std::filesystem::path& output);

// Gives each entry of `spool` that has a fault one error line in `file`, and removes this input's
// error lines that no longer hold. The error lines of other inputs and programs stay.
void UpdateErrorLines(AnswerFile& file, Spool& spool, const std::string& input_tag,
                      uint64_t room_bytes);

}  // namespace sluice::batch
