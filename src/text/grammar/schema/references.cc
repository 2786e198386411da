#include "text/grammar/schema/references.h"

#include <algorithm>
#include <charconv>
#include <cstdint>

#include "base/numbers.h"

namespace sluice {
namespace {

constexpr size_t kReferenceEntryBytes = 128;

// Decodes one step of a JSON pointer within a URI.
std::string UnescapeStep(std::string_view step) {
  std::string key;
  for (size_t i = 0; i < step.size(); ++i) {
    const std::string_view rest = step.substr(i);
    uint8_t byte = 0;
    if (rest.starts_with("~0") || rest.starts_with("~1")) {
      key += step[++i] == '0' ? '~' : '/';
    } else if (rest.size() >= 3 && rest[0] == '%' &&
               std::from_chars(&rest[1], &rest[2] + 1, byte, 16).ptr == &rest[2] + 1) {
      key += static_cast<char>(byte);
      i += 2;
    } else {
      key += rest[0];
    }
  }
  return key;
}

// Resolves `reference` against `base`, which has no fragment, as in RFC 3986's section 5.2.
std::string ResolveUri(std::string_view base, std::string_view reference) {
  if (reference.ends_with('#')) reference.remove_suffix(1);
  if (reference.find(':') < reference.find_first_of("/?#")) return std::string(reference);
  const size_t authority = base.find("//");
  const size_t path =
      authority == base.npos ? 0 : std::min(base.find('/', authority + 2), base.size());
  if (reference.starts_with('/')) {
    base = base.substr(0, reference.starts_with("//") ? base.find(':') + 1 : path);
  } else if (!reference.empty() && !reference.starts_with('#')) {
    if (path == base.size() && path != 0) return fmt::format("{}/{}", base, reference);
    base = base.substr(0, base.rfind('/') + 1);
    for (; reference.starts_with("./") || reference.starts_with("../");
         reference.remove_prefix(reference.find('/') + 1)) {
      if (reference[1] == '.' && base.size() > path + 1)
        base = base.substr(0, base.rfind('/', base.size() - 2) + 1);
    }
  }
  return fmt::format("{}{}", base, reference);
}

}  // namespace

SchemaReferences::SchemaReferences(const Json& root, std::string_view id_keyword, Budget& budget)
    : root_(root), id_keyword_(id_keyword), budget_(budget) {
  Scan(root, Register("", root));
}

const std::string* SchemaReferences::Register(std::string uri, const Json& value) {
  budget_.Take(kReferenceEntryBytes + uri.size());
  return &identified_.try_emplace(std::move(uri), &value).first->first;
}

void SchemaReferences::Scan(const Json& value, const std::string* base) {
  for (const Json& item : value.items()) Scan(item, base);
  const std::string* const outer = base;
  for (const std::string_view keyword : {"$id", "id"}) {
    if (value[keyword].type() != Json::Type::kString) continue;
    const std::string* uri = Register(ResolveUri(*outer, value[keyword].text()), value);
    if (keyword == id_keyword_ && uri->find('#') == uri->npos) base = uri;
  }
  if (value["$anchor"].type() == Json::Type::kString)
    Register(*base + '#' + value["$anchor"].text(), value);
  if (value["$ref"].type() == Json::Type::kString) {
    budget_.Take(kReferenceEntryBytes);
    // Where the keyword is `id`, everything beside a $ref is ignored.
    bases_.emplace(&value, id_keyword_ == "id" && &value != &root_ ? outer : base);
  }
  for (const Json::Member& member : value.members()) Scan(member.value, base);
}

const SchemaReferences::Target& SchemaReferences::Find(const Json& schema) {
  const std::string& reference = schema["$ref"].text();
  const auto [entry, added] = targets_.try_emplace(ResolveUri(*bases_.at(&schema), reference));
  const std::string& uri = entry->first;
  budget_.Spend(1 + uri.size() / 64);
  Target& target = entry->second;
  if (!added) return target;
  budget_.Take(kReferenceEntryBytes + 2 * uri.size());
  const size_t hash = std::min(uri.find('#'), uri.size());
  const std::string_view pointer = std::string_view(uri).substr(std::min(hash + 1, uri.size()));
  const bool has_pointer = pointer.starts_with('/');
  if (const auto found = identified_.find(has_pointer ? uri.substr(0, hash) : uri);
      found != identified_.end()) {
    target = has_pointer ? Follow(*found->second, pointer) : Target{found->second, "." + reference};
  }
  // Many schemas give their parts identifiers, and still mean their pointers to start at the top.
  if (target.json == nullptr && reference.starts_with("#/")) target = Follow(root_, pointer);
  return target;
}

SchemaReferences::Target SchemaReferences::Follow(const Json& resource, std::string_view pointer) {
  Target target = {&resource, ""};
  for (size_t at = 0, end = 0; at < pointer.size(); at = end) {
    end = std::min(pointer.find('/', at + 1), pointer.size());
    const std::string key = UnescapeStep(pointer.substr(at + 1, end - at - 1));
    const std::vector<Json>& items = target.json->items();
    const size_t index = ParseInteger<size_t>(key).value_or(SIZE_MAX);
    budget_.Spend(1 + target.json->members().size() / 64);
    target.json = index < items.size() ? &items[index] : &(*target.json)[key];
    if (target.json->is_null()) return {};
    target.path += '.' + key;
  }
  return target;
}

}  // namespace sluice
