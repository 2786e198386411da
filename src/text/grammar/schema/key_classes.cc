#include "text/grammar/schema/key_classes.h"

#include <algorithm>

namespace sluice {
namespace {

// Each class that overlapping patterns add is followed beside the others, which slows every token.
constexpr size_t kMaxOverlaps = 32;

class KeySplitter {
 public:
  KeySplitter(const ValueShape& object, Normalizer& normalizer)
      : object_(object),
        normalizer_(normalizer),
        document_(normalizer.document()),
        budget_(document_.budget()) {}

  std::vector<KeyClass> Classes() {
    parts_ = {{.keys = UnnamedKeys()}};
    if (parts_[0].keys == nullptr) return {};
    for (const Schema* schema : object_.schemas) {
      for (const Schema::Named& each : schema->pattern_properties) Split(*schema, each);
      for (Part& part : parts_) {
        if (part.matched_by != schema) part.schemas.push_back(schema->additional_properties);
      }
    }
    std::vector<KeyClass> classes;
    for (const Part& part : parts_) {
      ValueSet* values = normalizer_.SetOf(part.schemas);
      if (values == normalizer_.nothing() || (part.matched_by == nullptr && !object_.has_free_keys))
        continue;
      classes.push_back(
          {part.keys == &Automaton::AnyText() ? nullptr : part.keys, max_length_, values});
    }
    return classes;
  }

 private:
  struct Part {
    const Automaton* keys;
    std::vector<const Schema*> schemas;
    const Schema* matched_by = nullptr;  // The last schema with a pattern that the keys match.
  };

  // Returns the keys that propertyNames allows and that no property has, or null if they are too
  // complex.
  const Automaton* UnnamedKeys() {
    const Schema* owner = &normalizer_.OwnerOf(object_);
    std::vector<const Schema*> names;
    for (const Schema* schema : object_.schemas) {
      if (schema->property_names != nullptr) names.push_back((owner = schema)->property_names);
    }
    const Automaton* keys = names.empty() ? nullptr : AllowedKeys(*owner, names);
    if (keys == nullptr) keys = &Automaton::AnyText();
    if (object_.properties.empty()) return keys;
    std::vector<std::string_view> named(object_.properties.size());
    std::ranges::transform(object_.properties, named.begin(), &ValueShape::Property::key);
    try {
      return document_.Keep(
          [&] { return keys->Without(Automaton::OfTexts(named, budget_), budget_); });
    } catch (const Error& error) {
      // An object without further keys still fits its schema.
      if (error.kind() != ErrorKind::kInput) throw;
      return nullptr;
    }
  }

  const Automaton* AllowedKeys(const Schema& owner, const std::vector<const Schema*>& names) {
    const std::vector<ValueShape>& shapes = normalizer_.Shapes(normalizer_.SetOf(names));
    std::vector<std::string_view> listed;
    std::vector<std::pair<const Automaton*, CountRange>> described;
    for (const ValueShape& shape : shapes) {
      if (!shape.literals && (shape.types & kStringType) != 0)
        described.emplace_back(normalizer_.Strings(shape), shape.length);
      for (const Json* literal : shape.literals.value_or(std::vector<const Json*>())) {
        if (literal->type() == Json::Type::kString) listed.emplace_back(literal->text());
      }
    }
    // A limit that holds for all keys is counted, and needs no states.
    if (listed.empty() && described.size() == 1) std::swap(max_length_, described[0].second.max);
    return document_.TryAutomaton(owner, "propertyNames", [&] {
      Automaton all = Automaton::OfTexts(listed, budget_);
      for (const auto& [strings, length] : described) {
        Automaton keys = Automaton::AtLeast(length.min, budget_);
        if (length.max != UINT32_MAX)
          keys = keys.Without(Automaton::AtLeast(length.max + 1, budget_), budget_);
        if (strings != nullptr) keys = keys.Intersection(*strings, budget_);
        all = all.Union(keys, budget_);
      }
      return all;
    });
  }

  // Adds `part` to `parts`, as more keys of one with the same values if there is one.
  void Add(const Schema& owner, Part part, std::vector<Part>& parts) {
    budget_.Spend(parts.size() / 8);
    const auto same = std::ranges::find_if(parts, [&](const Part& each) {
      return each.matched_by == part.matched_by && each.schemas == part.schemas;
    });
    if (same == parts.end()) return parts.push_back(std::move(part));
    const Automaton* both = document_.TryAutomaton(
        owner, "patternProperties", [&] { return same->keys->Union(*part.keys, budget_); });
    if (both != nullptr) same->keys = both;
  }

  void Split(const Schema& owner, const Schema::Named& pattern) {
    constexpr std::string_view kKeyword = "patternProperties";
    const Automaton* narrow = document_.Pattern(owner, kKeyword, pattern.first, Reading::kNarrow);
    const Automaton* wide = document_.Pattern(owner, kKeyword, pattern.first, Reading::kWide);
    const bool too_many = parts_.size() > kMaxOverlaps + patterns_++;
    if (too_many) {
      document_.CannotEnforce(owner, kKeyword,
                              fmt::format("its patterns overlap in over {} ways", kMaxOverlaps));
    }
    std::vector<Part> parts;
    for (Part& part : parts_) {
      budget_.Spend(1 + part.schemas.size());
      const bool has_schema = std::ranges::count(part.schemas, pattern.second) != 0;
      if (has_schema && part.matched_by == &owner) {
        Add(owner, part, parts);
        continue;
      }
      const Automaton *inside = nullptr, *outside = nullptr;
      if (narrow != nullptr && wide != nullptr && !too_many) {
        inside = document_.TryAutomaton(owner, kKeyword,
                                        [&] { return part.keys->Intersection(*narrow, budget_); });
        outside = document_.TryAutomaton(owner, kKeyword,
                                         [&] { return part.keys->Without(*wide, budget_); });
      }
      if (inside == nullptr || outside == nullptr) {
        // A pattern that is not enforced may match any key, and asks nothing of its value.
        parts.push_back({part.keys, part.schemas, &owner});
        continue;
      }
      if (!outside->empty()) Add(owner, {outside, part.schemas, part.matched_by}, parts);
      part.schemas.push_back(pattern.second);
      if (!inside->empty()) Add(owner, {inside, part.schemas, &owner}, parts);
    }
    parts_ = std::move(parts);
  }

  const ValueShape& object_;
  Normalizer& normalizer_;
  SchemaDocument& document_;
  Budget& budget_;
  std::vector<Part> parts_;
  size_t patterns_ = 0;  // How many have split the parts so far.
  uint32_t max_length_ = UINT32_MAX;
};

}  // namespace

std::vector<KeyClass> KeyClassesOf(const ValueShape& object, Normalizer& normalizer) {
  if (!object.has_other_keys()) return {};
  return KeySplitter(object, normalizer).Classes();
}

}  // namespace sluice
