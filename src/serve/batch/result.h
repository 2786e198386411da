#pragma once

#include <cstddef>
#include <cstdint>
#include <optional>
#include <string>
#include <string_view>

#include "os/line_log.h"
#include "serve/batch/entry.h"
#include "serve/protocols/openai_response.h"

// A line of a batch's output: an answer or an error, in OpenAI's batch format.
//
// Its `id` has the key of the request. Its `request_id` is that key, a dash and a tag, which says
// how the line came about: an answer's tag is the hash of its settings, and an error's is the hash
// of the input's name. Lines from earlier versions have no tag.
namespace sluice::batch {

// How each line that Sluice writes begins.
inline constexpr std::string_view kResultStart = R"({"id":"batch_req_)";

// These end with a newline. An answer's line is made a piece at a time, so `body` must outlive it.
LineLog::Pieces AnswerLine(const Entry& entry, std::string_view tag,
                           std::string_view system_fingerprint, api::OpenAiBody& body);
std::string FaultLine(const Entry& entry, std::string_view tag, std::string_view fault);
// The `error.message` of that line.
std::string FaultMessage(const Entry& entry, std::string_view fault);

// What resuming needs to know of a line.
struct Result {
  bool by_sluice = false;  // Otherwise another program wrote it, and `key` and `tag` mean nothing.
  std::string key;
  std::string tag;
  std::optional<std::string> custom_id;
  bool answered = false;
  std::string error_message;

  // These come from an answer's body.
  std::string model;
  std::string system_fingerprint;
  uint64_t prompt_tokens = 0;
  uint64_t completion_tokens = 0;
  size_t choices = 0;
  size_t cut_choices = 0;  // Those whose finish_reason is "length".
};

// Absent unless the line is a whole result. Only one of its strings is in memory at a time, and one
// that does not fit `room_bytes` throws kMemory.
std::optional<Result> ReadResult(const LineLog::Pieces& line, uint64_t room_bytes);

}  // namespace sluice::batch
