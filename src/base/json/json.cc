#include "base/json/json.h"

#include <map>

#include "base/numbers.h"

namespace sluice {

Json::Json(Type type, std::string text) : type_(type), text_(std::move(text)) {}

Json Json::Boolean(bool value) { return {Type::kBoolean, value ? "true" : "false"}; }
Json Json::Number(std::string literal) { return {Type::kNumber, std::move(literal)}; }
Json Json::String(std::string text) { return {Type::kString, std::move(text)}; }

Json Json::Array(std::vector<Json> items) {
  Json array(Type::kArray, "");
  array.items_ = std::move(items);
  return array;
}

Json Json::Object(std::vector<Member> members) {
  Json object(Type::kObject, "");
  std::map<std::string, size_t> places;
  for (Member& member : members) {
    const auto [place, is_new] = places.try_emplace(member.key, object.members_.size());
    if (is_new) {
      object.members_.push_back(std::move(member));
    } else {
      object.members_[place->second].value = std::move(member.value);
    }
  }
  return object;
}

std::optional<double> Json::number() const {
  return type_ == Type::kNumber ? ParseDouble(text_) : std::nullopt;
}

const Json& Json::operator[](std::string_view key) const {
  static const Json null;
  for (const Member& member : members_) {
    if (member.key == key) return member.value;
  }
  return null;
}

std::string_view JsonTypeName(Json::Type type) {
  constexpr std::string_view kNames[] = {"null", "boolean", "number", "string", "array", "object"};
  return kNames[static_cast<int>(type)];
}

}  // namespace sluice
