#include "weights/safetensors/safetensors.h"

#include <algorithm>
#include <bit>
#include <tuple>

#include <simdjson.h>

#include "weights/safetensors/refusal.h"

namespace sluice {
namespace {

static_assert(std::endian::native == std::endian::little, "the files are little-endian");

[[noreturn]] void RefuseHeader(const std::string& source, std::string_view problem) {
  Refuse("{} has a damaged header: {}. Download it again.", source, problem);
}

// Returns zero for a type that is unknown, or packs several elements into a byte.
uint64_t ElementBytes(std::string_view dtype) {
  if (dtype == "U8" || dtype == "I8" || dtype == "BOOL" || dtype.starts_with("F8_")) return 1;
  if (dtype == "BF16" || dtype == "F16" || dtype == "I16" || dtype == "U16") return 2;
  if (dtype == "F32" || dtype == "I32" || dtype == "U32") return 4;
  if (dtype == "F64" || dtype == "I64" || dtype == "U64") return 8;
  return 0;
}

bool SizeFitsShape(const HeaderEntry& entry) {
  uint64_t bytes = ElementBytes(entry.dtype);
  if (bytes == 0) return true;
  for (const uint64_t extent : entry.shape) {
    if (__builtin_mul_overflow(bytes, extent, &bytes)) return false;
  }
  return bytes == entry.range.bytes;
}

// Throws simdjson_error where a field is missing or of the wrong type.
HeaderEntry ParseEntry(std::string_view name, simdjson::dom::object fields, uint64_t data_offset,
                       const std::string& source) {
  HeaderEntry entry{.name = std::string(name),
                    .dtype = std::string(fields["dtype"].get_string().value())};
  const simdjson::dom::array shape = fields["shape"];
  entry.shape.reserve(shape.size());
  for (const uint64_t extent : shape) entry.shape.push_back(extent);

  const simdjson::dom::array offsets = fields["data_offsets"];
  const uint64_t begin = offsets.at(0);
  const uint64_t end = offsets.at(1);
  if (offsets.size() != 2 || begin > end || end > UINT64_MAX - data_offset) {
    RefuseHeader(source, fmt::format("tensor {} has the impossible offsets {} to {}", Quoted(name),
                                     begin, end));
  }
  entry.range = {data_offset + begin, end - begin};
  return entry;
}

std::vector<HeaderEntry> ParseEntries(simdjson::dom::parser& parser, std::string_view json,
                                      const std::string& source) {
  simdjson::dom::object root;
  if (json.empty() || parser.parse(json.data(), json.size()).get(root) != simdjson::SUCCESS) {
    RefuseHeader(source, "it is not a valid JSON object");
  }
  std::vector<HeaderEntry> entries;
  entries.reserve(root.size());
  for (const simdjson::dom::key_value_pair field : root) {
    if (field.key == "__metadata__") continue;
    try {
      entries.push_back(
          ParseEntry(field.key, field.value, kHeaderLengthBytes + json.size(), source));
    } catch (const simdjson::simdjson_error&) {
      RefuseHeader(source, fmt::format("tensor {} lacks a valid dtype, shape or data_offsets",
                                       Quoted(field.key)));
    }
  }
  return entries;
}

// `entries` are in order of offset.
void CheckExtents(const std::vector<HeaderEntry>& entries, uint64_t data_offset,
                  uint64_t file_bytes, const std::string& source) {
  uint64_t end = data_offset;
  for (const HeaderEntry& entry : entries) end = std::max(end, entry.range.end());

  const HeaderEntry* previous = nullptr;
  for (const HeaderEntry& entry : entries) {
    if (entry.range.end() > file_bytes) {
      Refuse(
          "{} is too short: it has {} bytes, but its header describes {}, so the offsets of "
          "tensor {} lie outside the file. Finish the download, or download it again.",
          source, file_bytes, end, Quoted(entry.name));
    }
    if (!SizeFitsShape(entry)) {
      RefuseHeader(source, fmt::format("the {} bytes of tensor {} do not fit its dtype and shape",
                                       entry.range.bytes, Quoted(entry.name)));
    }
    if (previous != nullptr && previous->range.end() > entry.range.offset) {
      RefuseHeader(source, fmt::format("tensors {} and {} overlap", Quoted(previous->name),
                                       Quoted(entry.name)));
    }
    previous = &entry;
  }
  if (end != file_bytes) {
    Refuse("{} is too {}: it has {} bytes, but its header describes {}. Download it again.", source,
           end < file_bytes ? "long" : "short", file_bytes, end);
  }
}

std::vector<HeaderEntry> Parse(simdjson::dom::parser& parser, std::string_view json,
                               uint64_t file_bytes, const std::string& source) {
  std::vector<HeaderEntry> entries = ParseEntries(parser, json, source);
  const auto earlier = [](const HeaderEntry& a, const HeaderEntry& b) {
    return std::tie(a.range.offset, a.range.bytes) < std::tie(b.range.offset, b.range.bytes);
  };
  // The usual writer lists them in order already.
  if (!std::ranges::is_sorted(entries, earlier)) std::ranges::sort(entries, earlier);
  CheckExtents(entries, kHeaderLengthBytes + json.size(), file_bytes, source);
  return entries;
}

std::vector<HeaderEntry> Read(simdjson::dom::parser& parser, const File& file) {
  const std::string source = file.path().string();
  if (file.size() < kHeaderLengthBytes) {
    Refuse("{} is too short: it has {} bytes. Download it again.", source, file.size());
  }
  uint64_t length = 0;
  file.Read(0, std::as_writable_bytes(std::span(&length, 1)));
  if (length == 0) {
    Refuse(
        "{} has zeros in place of a header, as an unfinished download does. Finish the download, "
        "or download it again.",
        source);
  }
  if (length > kMaxHeaderBytes) {
    RefuseHeader(source, fmt::format("it claims a length of {} bytes", length));
  }
  if (length > file.size() - kHeaderLengthBytes) {
    Refuse("{} is too short: it has {} bytes, but its header alone claims {}. Download it again.",
           source, file.size(), length);
  }
  std::string json(length, '\0');
  file.Read(kHeaderLengthBytes, std::as_writable_bytes(std::span(json)));
  return Parse(parser, json, file.size(), source);
}

}  // namespace

std::string_view DTypeName(DType dtype) {
  constexpr std::string_view kNames[] = {"I64", "F32", "BF16", "F8_E8M0", "F8_E4M3", "I8", "U8"};
  return kNames[static_cast<size_t>(dtype)];
}

std::vector<HeaderEntry> ParseSafetensorsHeader(std::string_view json, uint64_t file_bytes,
                                                const std::string& source) {
  simdjson::dom::parser parser;
  return Parse(parser, json, file_bytes, source);
}

std::vector<HeaderEntry> ReadSafetensorsHeader(const File& file) {
  simdjson::dom::parser parser;
  return Read(parser, file);
}

void ReadSafetensorsHeaders(std::span<const std::unique_ptr<File>> files,
                            const HeaderVisitor& visit) {
  simdjson::dom::parser parser;
  for (size_t i = 0; i < files.size(); ++i) visit(i, Read(parser, *files[i]));
}

}  // namespace sluice
