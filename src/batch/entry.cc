#include "batch/entry.h"

#include <nlohmann/json.hpp>

#include "api/dialects/fault.h"
#include "base/hash.h"
#include "text/json_field.h"

namespace sluice::batch {
namespace {

constexpr std::string_view kIdStart = "batch_req_";

api::Endpoint EndpointOf(const Field& line) {
  if (line["method"].given() && line["method"].String() != "POST")
    line["method"].Reject(R"("POST")");
  const std::optional<api::Endpoint> endpoint = api::EndpointAt(line["url"].String());
  if (!endpoint) line["url"].Reject("/v1/chat/completions or /v1/completions");
  return *endpoint;
}

std::string ResultLine(const Entry& entry, int status, nlohmann::ordered_json body,
                       nlohmann::ordered_json error) {
  const nlohmann::ordered_json line = {
      {"id", fmt::format("{}{}", kIdStart, entry.key)},
      {"custom_id", entry.custom_id ? nlohmann::ordered_json(*entry.custom_id) : nullptr},
      {"response", {{"status_code", status}, {"request_id", entry.key}, {"body", std::move(body)}}},
      {"error", std::move(error)}};
  return api::Dump(line) + '\n';
}

}  // namespace

Entry ReadEntry(size_t number, std::string text) {
  Entry entry = {number, std::move(text)};
  uint64_t hash = TextChecksum(entry.text);
  try {
    const Json json = ParseJson(entry.text);
    hash = TextChecksum(PrintJson(json));
    const Field line(json, "");
    entry.custom_id = line["custom_id"].Required(Json::Type::kString).text();
    if (!IsValidUtf8(entry.text))
      Fail(ErrorKind::kInput, "this is not valid UTF-8. Convert the file, for example with iconv.");
    EndpointOf(line);
    line["body"].Required(Json::Type::kObject);
  } catch (const Error& error) {
    entry.fault = error.what();
  }
  entry.key = fmt::format("{:016x}", hash);
  return entry;
}

api::OpenAiRequest RequestOf(const Entry& entry, const api::Lexicon& lexicon,
                             const api::Defaults& defaults) {
  const Json json = ParseJson(entry.text);
  return api::ReadOpenAiRequest(EndpointOf({json, ""}), json["body"], lexicon,
                                api::SeededBy(entry.custom_id.value_or(""), defaults));
}

std::string AnswerLine(const Entry& entry, nlohmann::ordered_json body) {
  return ResultLine(entry, 200, std::move(body), nullptr);
}

std::string FaultLine(const Entry& entry, std::string_view fault) {
  const std::string message = fmt::format("line {}: {}", entry.number, fault);
  return ResultLine(entry, 400,
                    api::FaultJson(api::Vendor::kOpenAi, {api::Status::kInvalid, message}),
                    {{"code", "invalid_request"}, {"message", message}});
}

std::optional<Result> ReadResult(std::string_view line) {
  if (!IsJson(WithoutByteOrderMark(line))) return std::nullopt;
  const Json json = ParseJson(line);
  const std::string& id = json["id"].text();
  if (!id.starts_with(kIdStart) || json["response"].is_null()) return std::nullopt;
  Result result = {.key = id.substr(kIdStart.size())};
  if (json["response"]["status_code"].text() == "200")
    result.answered_id = json["custom_id"].text();
  return result;
}

}  // namespace sluice::batch
