#include "model/checkpoint/config_object.h"

#include <cmath>
#include <limits>

#include <nlohmann/json.hpp>

#include "weights/safetensors/refusal.h"

namespace sluice {
namespace {

using Json = nlohmann::json;

std::string Describe(const Json* value) {
  if (value == nullptr) return "missing";
  if (value->is_string()) return Quoted(value->get_ref<const std::string&>());
  if (value->is_structured()) return value->is_array() ? "a list" : "an object";
  return value->dump();
}

bool IsIntegerIn(const Json& value, size_t min, size_t max) {
  return value.is_number_unsigned() && value.get<uint64_t>() >= min && value.get<uint64_t>() <= max;
}

}  // namespace

ConfigObject ConfigObject::Parse(std::string_view json, const std::string& source) {
  auto root = std::make_shared<const Json>(Json::parse(json, nullptr, /*allow_exceptions=*/false));
  if (!root->is_object()) {
    Refuse(
        "{} is damaged: it is not a valid JSON object. Correct it, or download it again if it is "
        "not as published.",
        source);
  }
  return {std::move(root), source + ": "};
}

const Json* ConfigObject::Find(const char* key) const {
  const auto found = value_->find(key);
  return found == value_->end() || found->is_null() ? nullptr : &*found;
}

ConfigObject ConfigObject::Object(const char* key) const {
  const Json* value = Find(key);
  if (value == nullptr || !value->is_object()) Invalid(key, "it must be an object");
  return {std::shared_ptr<const Json>(value_, value), where_ + key + "."};
}

std::vector<ConfigObject> ConfigObject::ObjectsIn(const char* key) const {
  const ConfigObject parent = Object(key);
  std::vector<ConfigObject> children;
  for (const Json& value : *parent.value_) {
    if (!value.is_object()) Invalid(key, "it must hold only objects");
    children.push_back({std::shared_ptr<const Json>(value_, &value), parent.where_ + "*."});
  }
  return children;
}

std::string ConfigObject::Text(const char* key) const {
  const Json* value = Find(key);
  if (value == nullptr || !value->is_string()) Invalid(key, "it must be a string");
  return value->get<std::string>();
}

bool ConfigObject::Flag(const char* key, bool fallback) const {
  const Json* value = Find(key);
  if (value == nullptr) return fallback;
  if (!value->is_boolean()) Invalid(key, "it must be true or false");
  return value->get<bool>();
}

float ConfigObject::Number(const char* key) const {
  const Json* value = Find(key);
  if (value == nullptr || !value->is_number() ||
      std::abs(value->get<double>()) > std::numeric_limits<float>::max()) {
    Invalid(key, "it must be a number that float32 can hold");
  }
  return value->get<float>();
}

float ConfigObject::Positive(const char* key) const {
  const float value = Number(key);
  if (value < std::numeric_limits<float>::min()) Invalid(key, "it must be above zero");
  return value;
}

std::optional<double> ConfigObject::OptionalNumber(const char* key, double min, double max) const {
  const Json* value = Find(key);
  if (value == nullptr) return std::nullopt;
  if (!value->is_number() || value->get<double>() < min || value->get<double>() > max)
    Invalid(key, fmt::format("it must be a number from {} to {}", min, max));
  return value->get<double>();
}

size_t ConfigObject::Integer(const char* key, size_t min, size_t max) const {
  const Json* value = Find(key);
  if (value == nullptr || !IsIntegerIn(*value, min, max)) {
    Invalid(key, fmt::format("it must be an integer from {} to {}", min, max));
  }
  return value->get<size_t>();
}

std::vector<size_t> ConfigObject::Integers(const char* key, size_t min, size_t max) const {
  const Json* list = Find(key);
  if (list == nullptr) return {};
  if (!list->is_array()) return {Integer(key, min, max)};
  std::vector<size_t> values;
  for (const Json& value : *list) {
    if (!IsIntegerIn(value, min, max)) {
      Invalid(key, fmt::format("its entry {} must be an integer from {} to {}", Describe(&value),
                               min, max));
    }
    values.push_back(value.get<size_t>());
  }
  return values;
}

void ConfigObject::RequireText(const char* key, std::string_view supported) const {
  if (!Has(key) || Text(key) != supported) Unsupported(key, Quoted(supported));
}

void ConfigObject::RequireAllTexts(const char* key, std::string_view supported) const {
  const Json* list = Find(key);
  if (list == nullptr) return;
  for (const Json& value : *list) {
    if (value != Json(supported)) Unsupported(key, fmt::format("a list of \"{}\"", supported));
  }
}

void ConfigObject::CheckProduct(const char* key, size_t product) const {
  if (product > kMaxConfigSize)
    Invalid(key, fmt::format("that makes a width of {}, above {}", product, kMaxConfigSize));
}

void ConfigObject::Invalid(const char* key, std::string_view expectation) const {
  Refuse("{}{} is {}, but {}. Correct the file.", where_, key, Describe(Find(key)), expectation);
}

void ConfigObject::Unsupported(const char* key, std::string_view supported) const {
  Refuse("{}{} is {}, but Sluice supports only {}.", where_, key, Describe(Find(key)), supported);
}

}  // namespace sluice
