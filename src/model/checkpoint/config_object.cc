#include "model/checkpoint/config_object.h"

#include <cmath>
#include <limits>

#include "base/json/field.h"
#include "base/numbers.h"
#include "base/utf8.h"
#include "weights/safetensors/refusal.h"

namespace sluice {
namespace {

std::string Describe(const Json& value) {
  if (value.is_null()) return "missing";
  if (value.type() == Json::Type::kString) return Quoted(value.text());
  if (value.type() == Json::Type::kArray) return "a list";
  return value.type() == Json::Type::kObject ? "an object" : PrintJson(value);
}

std::optional<size_t> IntegerIn(const Json& value, size_t min, size_t max) {
  const std::optional<size_t> integer = ParseInteger<size_t>(value.text());
  return value.type() == Json::Type::kNumber && integer >= min && integer <= max ? integer
                                                                                 : std::nullopt;
}

}  // namespace

ConfigObject ConfigObject::Parse(std::string_view json, const std::string& source) {
  const auto root =
      std::make_shared<const Json>(IsJson(WithoutByteOrderMark(json)) ? ParseJson(json) : Json());
  if (root->type() == Json::Type::kObject) return {root, source, Field(*root, "")};
  Refuse(
      "{} is damaged: it is not a valid JSON object. Correct it, or download it again if it is "
      "not as published.",
      source);
}

ConfigObject::ConfigObject(std::shared_ptr<const void> document, std::string source,
                           const Field& field)
    : document_(std::move(document)),
      source_(std::move(source)),
      field_(std::make_shared<Field>(field)) {}

Field ConfigObject::At(const char* key) const { return (*field_)[key]; }

bool ConfigObject::Has(const char* key) const { return At(key).given(); }

ConfigObject ConfigObject::Object(const char* key) const {
  if (!At(key).Is(Json::Type::kObject)) Invalid(key, "it must be an object");
  return {document_, source_, At(key)};
}

std::vector<ConfigObject> ConfigObject::ObjectsIn(const char* key) const {
  std::vector<ConfigObject> children;
  for (const auto& [name, value] : Object(key).field_->value().members()) {
    if (value.type() != Json::Type::kObject) Invalid(key, "it must hold only objects");
    children.push_back({document_, source_, Field(value, At(key).path() + ".*")});
  }
  return children;
}

std::string ConfigObject::Text(const char* key) const {
  if (!At(key).Is(Json::Type::kString)) Invalid(key, "it must be a string");
  return At(key).String();
}

bool ConfigObject::Flag(const char* key, bool fallback) const {
  if (Has(key) && !At(key).Is(Json::Type::kBoolean)) Invalid(key, "it must be true or false");
  return Has(key) ? At(key).IsTrue() : fallback;
}

float ConfigObject::Number(const char* key) const {
  const double value = At(key).value().number().value_or(INFINITY);
  if (std::abs(value) <= std::numeric_limits<float>::max()) return static_cast<float>(value);
  Invalid(key, "it must be a number that float32 can hold");
}

float ConfigObject::Positive(const char* key) const {
  const float value = Number(key);
  if (value < std::numeric_limits<float>::min()) Invalid(key, "it must be above zero");
  return value;
}

std::optional<double> ConfigObject::OptionalNumber(const char* key, double min, double max) const {
  const std::optional<double> value = At(key).value().number();
  if (!Has(key) || (value >= min && value <= max)) return value;
  Invalid(key, fmt::format("it must be a number from {} to {}", min, max));
}

size_t ConfigObject::Integer(const char* key, size_t min, size_t max) const {
  if (const std::optional<size_t> value = IntegerIn(At(key).value(), min, max)) return *value;
  Invalid(key, fmt::format("it must be an integer from {} to {}", min, max));
}

std::vector<size_t> ConfigObject::Integers(const char* key, size_t min, size_t max) const {
  if (Has(key) && !At(key).Is(Json::Type::kArray)) return {Integer(key, min, max)};
  std::vector<size_t> values;
  for (const Json& entry : At(key).value().items()) {
    const std::optional<size_t> value = IntegerIn(entry, min, max);
    if (!value) {
      Invalid(key, fmt::format("its entry {} must be an integer from {} to {}", Describe(entry),
                               min, max));
    }
    values.push_back(*value);
  }
  return values;
}

std::vector<std::string> ConfigObject::Texts(const char* key) const {
  if (Has(key) && !At(key).Is(Json::Type::kArray)) Invalid(key, "it must be a list of strings");
  std::vector<std::string> texts;
  for (const Field& each : At(key).Items()) {
    if (!each.Is(Json::Type::kString)) Invalid(key, "it must be a list of strings");
    texts.push_back(each.String());
  }
  return texts;
}

void ConfigObject::RequireIfGiven(const char* key, size_t supported) const {
  if (Has(key) && CountOrZero(key) != supported) Unsupported(key, std::to_string(supported));
}

void ConfigObject::RequireFlag(const char* key, bool supported) const {
  if (Flag(key, supported) != supported) Unsupported(key, supported ? "true" : "false");
}

void ConfigObject::RequireText(const char* key, std::string_view supported) const {
  if (!Has(key) || Text(key) != supported) Unsupported(key, Quoted(supported));
}

void ConfigObject::RequireAllTexts(const char* key, std::string_view supported) const {
  if (!Has(key)) return;
  const Field list = At(key);
  for (const Field& each : list.Is(Json::Type::kArray) ? list.Items() : std::vector{list}) {
    if (!each.Is(Json::Type::kString) || each.String() != supported)
      Unsupported(key, fmt::format("a list of \"{}\"", supported));
  }
}

void ConfigObject::CheckProduct(const char* key, size_t product) const {
  if (product > kMaxConfigSize)
    Invalid(key, fmt::format("that makes a width of {}, above {}", product, kMaxConfigSize));
}

void ConfigObject::Invalid(const char* key, std::string_view expectation) const {
  Refuse("{}: {} is {}, but {}. Correct the file.", source_, At(key).path(),
         Describe(At(key).value()), expectation);
}

void ConfigObject::Unsupported(const char* key, std::string_view supported) const {
  Refuse("{}: {} is {}, but Sluice supports only {}.", source_, At(key).path(),
         Describe(At(key).value()), supported);
}

}  // namespace sluice
