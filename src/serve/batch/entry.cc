#include "serve/batch/entry.h"

#include <algorithm>
#include <string_view>
#include <utility>

#include <fmt/format.h>

#include "base/error.h"
#include "base/hash.h"
#include "base/json/field.h"
#include "base/units.h"
#include "base/utf8.h"
#include "serve/batch/footprint.h"

namespace sluice::batch {
namespace {

api::Endpoint EndpointOf(const Field& line) {
  if (line["method"].given() && line["method"].String() != "POST")
    line["method"].Reject(R"("POST")");
  const Field url = line["url"];
  if (url.String() == "/v1/chat/completions") return api::Endpoint::kChat;
  if (url.String() == "/v1/completions") return api::Endpoint::kCompletions;
  url.Reject("/v1/chat/completions or /v1/completions");
}

// Returns the custom_id of a line that is too large to parse, if it stands before the body.
std::optional<std::string> LeadingId(std::string_view line) {
  constexpr size_t kSearchedBytes = 4096;
  const size_t body = line.substr(0, kSearchedBytes).find(R"("body")");
  if (body == std::string_view::npos) return std::nullopt;
  const std::string head =
      fmt::format(R"({}"body":null}})", WithoutByteOrderMark(line.substr(0, body)));
  if (!IsJson(head)) return std::nullopt;
  const Json json = ParseJson(head);
  if (json["custom_id"].type() != Json::Type::kString) return std::nullopt;
  return json["custom_id"].text();
}

void CheckRoomFor(Entry& entry, uint64_t room_bytes) {
  if (entry.reading_bytes <= room_bytes) return;
  entry.too_large = true;
  if (!entry.custom_id) entry.custom_id = LeadingId(entry.text);
  Fail(ErrorKind::kMemory,
       "this line is too large for the memory budget: reading it needs more than the {} that is "
       "left. Shorten it, or raise --memory.",
       FormatSize(room_bytes));
}

}  // namespace

size_t LongestLine(uint64_t room_bytes) { return room_bytes / kParsingBytesPerByte; }

Entry ReadEntry(size_t number, std::string text, uint64_t room_bytes) {
  Entry entry = {number, std::move(text)};
  uint64_t hash = TextChecksum(entry.text);
  try {
    entry.reading_bytes = ParsingBytes(entry.text);
    CheckRoomFor(entry, room_bytes);
    const Json json = ParseJson(entry.text);
    hash = TextChecksum(PrintJson(json));
    const Field line(json, "");
    entry.custom_id = line["custom_id"].Required(Json::Type::kString).text();
    if (!IsValidUtf8(entry.text))
      Fail(ErrorKind::kInput, "this is not valid UTF-8. Convert the file, for example with iconv.");
    EndpointOf(line);
    entry.reading_bytes += TokenizingBytes(line["body"].Required(Json::Type::kObject));
    CheckRoomFor(entry, room_bytes);
  } catch (const Error& error) {
    entry.fault = error.what();
    entry.text = std::string();
  }
  entry.key = fmt::format("{:016x}", hash);
  return entry;
}

ReserveMemory SchemaLimit(const Entry& entry, uint64_t room_bytes, uint64_t& reading_bytes) {
  return [other_bytes = entry.reading_bytes, room_bytes, &reading_bytes](size_t bytes) {
    reading_bytes = std::max(reading_bytes, other_bytes + bytes);
    if (reading_bytes <= room_bytes) return;
    Fail(ErrorKind::kMemory,
         "the schemas are too large for the memory budget: compiling them needs more than the {} "
         "that is left. Simplify them, or raise --memory.",
         FormatSize(room_bytes));
  };
}

api::OpenAiRequest RequestOf(const Entry& entry, const api::TextProcessor& processor,
                             const api::Defaults& defaults, const ReserveMemory& reserve) {
  const Json json = ParseJson(entry.text);
  return api::ReadOpenAiRequest(EndpointOf({json, ""}), json["body"], processor,
                                api::SeededBy(entry.custom_id.value_or(""), defaults), reserve);
}

}  // namespace sluice::batch
