#include "serve/batch/footprint.h"

namespace sluice::batch {
namespace {

// A value lies in a vector that doubles, and gets a Field with its path when it is read.
constexpr uint64_t kParsedValueBytes = 3 * sizeof(Json);

uint64_t TextBytesIn(const Json& value) {
  uint64_t bytes = value.type() == Json::Type::kString ? value.text().size() : 1;
  for (const Json& item : value.items()) bytes += TextBytesIn(item);
  for (const auto& [key, member] : value.members()) {
    // An image is only decoded from base64, which the bytes counted for parsing cover.
    if (key != "image_url") bytes += key.size() + TextBytesIn(member);
  }
  return bytes;
}

}  // namespace

uint64_t ParsingBytes(std::string_view json) {
  uint64_t values = 1;
  bool in_string = false;
  for (size_t at = 0; at < json.size(); ++at) {
    const char c = json[at];
    if (c == '"') in_string = !in_string;
    if (c == '\\') ++at;
    if (!in_string && (c == ',' || c == '[' || c == '{')) ++values;
  }
  return kParsingBytesPerByte * json.size() + kParsedValueBytes * values;
}

uint64_t TokenizingBytes(const Json& body) {
  uint64_t bytes = 0;
  for (const char* key : {"prompt", "messages", "system", "input", "instructions", "tools",
                          "functions", "response_format", "text", "output_config", "output_format",
                          "json_schema", "guided_json", "structured_outputs"})
    bytes += TextBytesIn(body[key]);
  return kTokenizingBytesPerByte * bytes;
}

}  // namespace sluice::batch
