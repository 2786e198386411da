#pragma once

#include <cstddef>
#include <optional>
#include <string>
#include <string_view>

#include <nlohmann/json_fwd.hpp>

#include "api/dialects/openai_request.h"

// The lines of OpenAI's batch files: a request going in, and its result coming out.
namespace sluice::batch {

// How each line of the output begins.
inline constexpr std::string_view kResultStart = R"({"id":"batch_req_)";

struct Entry {
  size_t number = 0;  // Of its line, from 1.
  std::string text;
  std::optional<std::string> custom_id;  // Absent if it has none that is its own.
  std::string key;                       // A hash of what it asks.
  std::optional<std::string> fault;      // Why it cannot be answered.
};

// Finds only the faults that need no model.
Entry ReadEntry(size_t number, std::string text);

// Throws Error. Unless one was chosen, the default seed comes from the custom_id.
api::OpenAiRequest RequestOf(const Entry& entry, const api::Lexicon& lexicon,
                             const api::Defaults& defaults);

// These end with a newline.
std::string AnswerLine(const Entry& entry, nlohmann::ordered_json body);
std::string FaultLine(const Entry& entry, std::string_view fault);

struct Result {
  std::optional<std::string> answered_id;  // Absent for an error.
  std::string key;
};
// Absent unless the line is a whole result.
std::optional<Result> ReadResult(std::string_view line);

}  // namespace sluice::batch
