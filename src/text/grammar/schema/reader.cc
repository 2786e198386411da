#include "text/grammar/schema/reader.h"

#include <cmath>
#include <span>

#include "text/grammar/schema/references.h"
#include "text/grammar/schema/validator.h"

namespace sluice {
namespace {

// This bounds every recursion through $ref, allOf, anyOf, oneOf and not.
constexpr size_t kMaxChainedSchemas = 100;

// Returns the number or the year of the draft that `root` declares, and by default the latest.
int DraftOf(const Json& root) {
  const std::string& uri = root["$schema"].text();
  for (const int draft : {3, 4, 6, 7}) {
    if (uri.find(fmt::format("draft-0{}", draft)) != uri.npos) return draft;
  }
  return uri.find("2019-09") != uri.npos ? 2019 : 2020;
}

class SchemaReader {
 public:
  SchemaReader(const Json& root, SchemaDocument& document)
      : root_(root), document_(document), budget_(document.budget()), draft_(DraftOf(root)) {}

  void ReadAll() {
    Enqueue(root_, nullptr, "");
    for (size_t i = 0; i < queue_.size(); ++i) {
      std::tie(json_, schema_) = queue_[i];
      Read();
    }
    for (const auto& entry : queue_) CutLoops(*entry.second, 0);
  }

 private:
  using Type = Json::Type;

  // Subschemas wait in a queue, so that a long chain of references needs no deep stack.
  const Schema* Enqueue(const Json& json, const Schema* parent, std::string step) {
    const auto [entry, added] = known_.try_emplace(&json);
    if (added) {
      entry->second = &document_.Add(parent, std::move(step));
      queue_.emplace_back(&json, entry->second);
    }
    return entry->second;
  }

  // Returns an empty schema for a constraint that the current one implies.
  Schema& Implied() {
    Schema& implied = document_.Add(schema_, "");
    implied.keyword_count = 1;
    return implied;
  }

  // Returns the schema that takes a keyword, which belongs to the document's draft or not.
  Schema& Holder(bool of_this_draft) {
    if (of_this_draft) return *schema_;
    Schema& holder = Implied();
    schema_->foreign.push_back(&holder);
    return holder;
  }

  void Skip(std::string_view keyword, std::string_view reason) {
    schema_->incomplete = true;
    document_.CannotEnforce(*schema_, keyword, reason);
  }

  // Returns the keyword's value, or null if it is absent or of another type than `type`.
  const Json* Get(std::string_view keyword, std::optional<Type> type = std::nullopt) {
    const Json& value = (*json_)[keyword];
    if (value.is_null()) return nullptr;
    if (type && value.type() != *type) {
      Skip(keyword, fmt::format("it must be a JSON {}", JsonTypeName(*type)));
      return nullptr;
    }
    ++schema_->keyword_count;
    schema_->constrained_types |= reading_for_;
    budget_.Take(32 * (value.items().size() + value.members().size()));
    return &value;
  }

  const Schema* Child(std::string_view keyword) {
    const Json* value = Get(keyword);
    return value == nullptr ? nullptr : Enqueue(*value, schema_, fmt::format(".{}", keyword));
  }

  std::vector<const Schema*> Children(std::string_view keyword) {
    std::vector<const Schema*> children;
    const Json* list = Get(keyword, Type::kArray);
    for (size_t i = 0; list != nullptr && i < list->items().size(); ++i)
      children.push_back(Enqueue(list->items()[i], schema_, fmt::format(".{}[{}]", keyword, i)));
    return children;
  }

  std::span<const Json::Member> Members(std::string_view keyword) {
    const Json* object = Get(keyword, Type::kObject);
    return object == nullptr ? std::span<const Json::Member>() : object->members();
  }

  const Schema* MemberSchema(std::string_view keyword, const Json::Member& member) {
    return Enqueue(member.value, schema_, fmt::format(".{}.{}", keyword, member.key));
  }

  std::vector<std::string_view> Keys(std::string_view keyword, const Json& list) {
    std::vector<std::string_view> keys;
    budget_.Take(32 * list.items().size());
    for (const Json& key : list.items()) {
      if (key.type() == Type::kString) keys.emplace_back(key.text());
    }
    if (keys.size() != list.items().size()) Skip(keyword, "it must be an array of strings");
    return keys;
  }

  CountRange Counts(std::string_view min, std::string_view max) {
    const auto count = [&](std::string_view keyword, uint32_t absent) {
      const Json* value = Get(keyword, Type::kNumber);
      if (value == nullptr) return absent;
      const double number = *value->number();
      if (number >= 0 && number == std::floor(number))
        return number < INT32_MAX ? static_cast<uint32_t>(number)
                                  : std::max<uint32_t>(absent, INT32_MAX);
      Skip(keyword, "it must be a whole number from 0");
      return absent;
    };
    return {count(min, 0), count(max, UINT32_MAX)};
  }

  void Read() {
    reading_for_ = 0;
    if (document_.source().outline && json_->type() == Type::kObject) return ReadOutline();
    if (json_->type() != Type::kObject) {
      if (json_->type() == Type::kBoolean && !json_->is_true()) {
        if (document_.source().outline && IsProperty()) return;
        schema_->types = 0;
        schema_->keyword_count = 1;
      } else if (!json_->is_null() && !json_->is_true()) {
        Skip("", "a schema must be an object or a boolean");
      }
      return;
    }
    budget_.Spend(json_->members().size());
    // Up to draft 7, a reference replaces the schema that it stands in.
    if (ReadReference() && draft_ <= 7) return;
    ReadType();
    ReadLiterals();
    ReadCombinations();
    ReadCondition();
    // The keywords of a type that the schema does not allow have no effect.
    const auto allows = [&](Types types) {
      reading_for_ = schema_->types & types;
      return reading_for_ != 0;
    };
    if (allows(kNumberTypes)) ReadNumber();
    if (allows(kStringType)) ReadString();
    if (allows(kArrayType)) ReadArray();
    if (allows(kObjectType)) ReadObject();
  }

  bool IsProperty() const {
    return schema_->parent != nullptr && schema_->step.starts_with(".properties.");
  }

  void ReadOutline() {
    budget_.Spend(json_->members().size());
    ReadType();
    if (IsProperty()) return;
    ReadReference();
    for (const Schema* part : Children("allOf")) schema_->all_of.push_back(part);
    reading_for_ = schema_->types & kObjectType;
    if (reading_for_ != 0) ReadProperties();
  }

  bool ReadReference() {
    for (const std::string_view keyword : {"$dynamicRef", "$recursiveRef"}) {
      if (Get(keyword) != nullptr) Skip(keyword, "it is not supported");
    }
    const Json* reference = Get("$ref", Type::kString);
    if (reference == nullptr) return false;
    if (!references_) references_.emplace(root_, draft_ <= 4 ? "id" : "$id", budget_);
    const SchemaReferences::Target& target = references_->Find(*json_);
    if (target.json == nullptr) {
      Skip("$ref", fmt::format("{} leads nowhere in this schema", QuoteJson(reference->text())));
    } else {
      schema_->all_of.push_back(Enqueue(*target.json, nullptr, target.path));
    }
    return true;
  }

  void ReadType() {
    static const std::map<std::string_view, Types> kNamed = {
        {"null", kNullType},      {"boolean", kBooleanType}, {"integer", kIntegerType},
        {"number", kNumberTypes}, {"string", kStringType},   {"array", kArrayType},
        {"object", kObjectType},  {"any", kAllTypes}};
    const Json* type = Get("type");
    if (type == nullptr) return;
    Types types = 0;
    for (const Json& name :
         type->type() == Type::kArray ? std::span(type->items()) : std::span(type, 1)) {
      const auto named = kNamed.find(name.text());
      if (named == kNamed.end())
        return Skip("type", fmt::format("{} is not a type", PrintJson(name)));
      types |= named->second;
    }
    schema_->types = types;
    schema_->has_type = true;
  }

  void SetLiterals(Schema& schema, std::string_view keyword, std::span<const Json> values) {
    std::vector<const Json*> literals;
    std::set<std::string> keys;
    for (const Json& value : values) {
      if (!IsJson(PrintJson(value)))
        return Skip(keyword, "a number in it is outside the range of a double");
      std::string key = ValueKey(value);
      budget_.Take(96 + key.size());
      if (schema.literals && !schema.literal_keys.contains(key)) continue;
      if (keys.insert(std::move(key)).second) literals.push_back(&value);
    }
    schema.literals = std::move(literals);
    schema.literal_keys = std::move(keys);
  }

  void ReadLiterals() {
    if (const Json* list = Get("enum", Type::kArray)) SetLiterals(*schema_, "enum", list->items());
    // Unlike other keywords, const may be null.
    if (std::ranges::count(json_->members(), "const", &Json::Member::key) == 0) return;
    ++schema_->keyword_count;
    SetLiterals(*schema_, "const", {&(*json_)["const"], 1});
  }

  void ReadCombinations() {
    for (const Schema* part : Children("allOf")) schema_->all_of.push_back(part);
    for (const std::string_view keyword : {"anyOf", "oneOf"}) {
      std::vector<const Schema*> options = Children(keyword);
      if ((*json_)[keyword].type() == Type::kArray)
        schema_->alternatives.push_back({keyword, std::move(options)});
    }
    schema_->negated = Child("not");
    for (const std::string_view keyword : {"extends", "disallow", "divisibleBy"}) {
      if (draft_ == 3 && Get(keyword) != nullptr) Skip(keyword, "it is not supported");
    }
  }

  void ReadCondition() {
    if ((*json_)["if"].is_null() || ((*json_)["then"].is_null() && (*json_)["else"].is_null()))
      return;
    Schema &holds = Implied(), &fails = Implied();
    holds.all_of = {fails.negated = Child("if")};
    fails.negating_keyword = "if";
    if (const Schema* then = Child("then")) holds.all_of.push_back(then);
    if (const Schema* otherwise = Child("else")) fails.all_of.push_back(otherwise);
    Holder(draft_ >= 7).alternatives.push_back({"if", {&holds, &fails}});
  }

  std::optional<Bound> BoundOf(std::string_view keyword, bool exclusive) {
    const Json* value = Get(keyword, Type::kNumber);
    if (value == nullptr) return std::nullopt;
    std::optional<Bound> bound = Bound::Of(value->text(), exclusive);
    if (!bound) Skip(keyword, "it is outside the range of a double");
    return bound;
  }

  void ReadNumber() {
    // In draft 4, these two keywords are flags that change the meaning of minimum and maximum.
    const auto exclusive = [&](std::string_view keyword) {
      return (*json_)[keyword].type() == Type::kBoolean ? std::nullopt : BoundOf(keyword, true);
    };
    schema_->range = {BoundOf("minimum", (*json_)["exclusiveMinimum"].is_true()),
                      BoundOf("maximum", (*json_)["exclusiveMaximum"].is_true())};
    schema_->range.Intersect({exclusive("exclusiveMinimum"), exclusive("exclusiveMaximum")});
    const std::optional<Bound> multiple = BoundOf("multipleOf", false);
    if (multiple) schema_->divisor = Divisor::Of(*multiple);
    if (multiple && !schema_->divisor)
      Skip("multipleOf", "it must be positive, with at most 9 significant digits");
  }

  void ReadString() {
    schema_->length = Counts("minLength", "maxLength");
    if (const Json* pattern = Get("pattern", Type::kString)) schema_->pattern = pattern->text();
    if (schema_->pattern) schema_->counted_pattern = SplitOffCount(*schema_->pattern, budget_);
    const StringFormat* format = FindStringFormat((*json_)["format"].text());
    if (format == nullptr) return;
    const std::string& name = Get("format")->text();
    if (format->narrow.empty()) return Skip("format", QuoteJson(name) + " is not supported");
    schema_->format = format;
  }

  // Reads unevaluatedItems or unevaluatedProperties. It means the same as `items` or
  // additionalProperties, unless other schemas apply to the value too.
  const Schema* Unevaluated(std::string_view keyword) {
    const Json& value = (*json_)[keyword];
    if (value.is_null() || value.is_true()) return nullptr;
    if (schema_->all_of.empty() && schema_->alternatives.empty() && (*json_)["if"].is_null())
      return Child(keyword);
    Skip(keyword, "it is not supported beside $ref, allOf, anyOf, oneOf, if or dependencies");
    return nullptr;
  }

  void ReadArray() {
    schema_->item_count = Counts("minItems", "maxItems");
    const Json* unique = Get("uniqueItems", Type::kBoolean);
    schema_->unique_items = unique != nullptr && unique->is_true();
    const bool is_tuple = (*json_)["items"].type() == Type::kArray;
    schema_->items = Child(is_tuple ? "additionalItems" : "items");
    // Whoever writes prefixItems means `items` for the rest, whatever draft the schema names.
    schema_->prefix_items = Children(is_tuple ? "items" : "prefixItems");
    if (schema_->items == nullptr && draft_ >= 2019)
      schema_->items = Unevaluated("unevaluatedItems");
    const bool idle = (*json_)["minContains"].number() == 0.0 && (*json_)["maxContains"].is_null();
    if (!idle && Get("contains") != nullptr) Skip("contains", "it is not supported");
  }

  void ReadProperties() {
    // In draft 3, a property says itself whether it is required.
    if ((*json_)["required"].type() != Type::kBoolean) {
      if (const Json* list = Get("required", Type::kArray))
        schema_->required = Keys("required", *list);
    }
    schema_->has_properties = (*json_)["properties"].type() == Type::kObject;
    for (const Json::Member& member : Members("properties")) {
      schema_->properties.emplace_back(member.key, MemberSchema("properties", member));
      schema_->properties_by_key.insert(schema_->properties.back());
      if (member.value["required"].is_true()) schema_->required.emplace_back(member.key);
    }
  }

  // Patterns with equal schemas share one, so that their keys need not be told apart.
  void ReadPatternProperties() {
    std::map<std::string, const Schema*> by_text;
    for (const Json::Member& member : Members("patternProperties")) {
      const auto [entry, added] = by_text.try_emplace(PrintJson(member.value));
      budget_.Spend(1 + entry->first.size() / 64);
      if (added) entry->second = MemberSchema("patternProperties", member);
      schema_->pattern_properties.emplace_back(member.key, entry->second);
    }
  }

  void ReadObject() {
    schema_->property_count = Counts("minProperties", "maxProperties");
    ReadProperties();
    ReadPatternProperties();
    if (!(*json_)["propertyNames"].is_null())
      Holder(draft_ >= 6).property_names = Child("propertyNames");
    for (const std::string_view keyword :
         {"dependencies", "dependentRequired", "dependentSchemas"}) {
      for (const Json::Member& member : Members(keyword)) ReadDependency(keyword, member);
    }
    schema_->additional_properties = Child("additionalProperties");
    if (schema_->additional_properties == nullptr && draft_ >= 2019)
      schema_->additional_properties = Unevaluated("unevaluatedProperties");
  }

  // Either the key is absent, or it is present together with what depends on it.
  void ReadDependency(std::string_view keyword, const Json::Member& member) {
    Schema &absent = Implied(), &present = Implied();
    absent.forbidden = {member.key};
    present.types = kObjectType;
    if (member.value.type() == Type::kArray) {
      present.required = Keys(keyword, member.value);
    } else if (member.value.type() == Type::kString) {
      present.required = {member.value.text()};
    } else {
      present.all_of = {MemberSchema(keyword, member)};
    }
    present.required.emplace_back(member.key);
    Holder((keyword == "dependencies") == (draft_ <= 7))
        .alternatives.push_back({keyword, {&absent, &present}});
  }

  // Returns the length of the longest chain of schemas that apply to the same value as `schema`,
  // after replacing those that would make it endless or too long.
  size_t CutLoops(Schema& schema, size_t depth) {
    const auto [entry, added] = chain_lengths_.try_emplace(&schema, kMaxChainedSchemas);
    if (!added) return entry->second;
    size_t longest = 0;
    const auto follow = [&](const Schema*& inner) {
      // The reader made all the schemas, and none of them as a constant.
      const size_t length = depth < kMaxChainedSchemas
                                ? CutLoops(const_cast<Schema&>(*inner), depth + 1)
                                : kMaxChainedSchemas;
      if (length < kMaxChainedSchemas) {
        longest = std::max(longest, length);
        return;
      }
      document_.CannotEnforce(schema, "$ref",
                              "it leads back to itself, or through too many others");
      Schema& anything = document_.Add(&schema, "");
      anything.incomplete = true;
      inner = &anything;
    };
    for (const Schema*& inner : schema.all_of) follow(inner);
    for (const Schema*& inner : schema.foreign) follow(inner);
    for (Schema::Alternatives& each : schema.alternatives) {
      for (const Schema*& inner : each.options) follow(inner);
    }
    if (schema.negated != nullptr) follow(schema.negated);
    return entry->second = longest + 1;
  }

  const Json& root_;
  SchemaDocument& document_;
  Budget& budget_;
  int draft_;
  std::optional<SchemaReferences> references_;
  std::map<const Json*, Schema*> known_;
  std::vector<std::pair<const Json*, Schema*>> queue_;
  std::map<const Schema*, size_t> chain_lengths_;

  // The subschema that is being read, and the types whose keywords are.
  const Json* json_ = nullptr;
  Schema* schema_ = nullptr;
  Types reading_for_ = 0;
};

}  // namespace

void ReadSchemas(const Json& root, SchemaDocument& document) {
  SchemaReader(root, document).ReadAll();
}

}  // namespace sluice
