// Reads an object of a model's JSON configuration by type and range. It is a layer over Field, with
// messages about a file rather than a request. Null counts as absent. A key that is absent without
// a fallback, or whose value has the wrong type or range, throws kCheckpoint with the file and the
// key's path.
#pragma once

#include <cstddef>
#include <memory>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

namespace sluice {

// Only declared, since many users of this header have another type called Json.
class Field;

// This limit is far above any real width, and low enough that two sizes multiply without overflow.
inline constexpr size_t kMaxConfigSize = size_t{1} << 24;

class ConfigObject {
 public:
  // Parses the file's text `json`. `source` names the file in errors.
  static ConfigObject Parse(std::string_view json, const std::string& source);

  bool Has(const char* key) const;

  ConfigObject Object(const char* key) const;
  // Returns the values of the object under `key`, each of which must be an object.
  std::vector<ConfigObject> ObjectsIn(const char* key) const;
  std::string Text(const char* key) const;
  bool Flag(const char* key, bool fallback) const;
  float Number(const char* key) const;
  float Positive(const char* key) const;
  float PositiveOr(const char* key, float fallback) const {
    return Has(key) ? Positive(key) : fallback;
  }
  std::optional<double> OptionalNumber(const char* key, double min, double max) const;
  size_t Integer(const char* key, size_t min, size_t max) const;
  size_t Size(const char* key) const { return Integer(key, 1, kMaxConfigSize); }
  size_t SizeOr(const char* key, size_t fallback) const { return Has(key) ? Size(key) : fallback; }
  size_t CountOrZero(const char* key) const {
    return Has(key) ? Integer(key, 0, kMaxConfigSize) : 0;
  }
  // Reads a list of integers, or one integer by itself. The result is empty if `key` is absent.
  std::vector<size_t> Integers(const char* key, size_t min, size_t max) const;
  // Reads a list of strings. The result is empty if `key` is absent.
  std::vector<std::string> Texts(const char* key) const;

  // Calls Unsupported unless `key` is absent or is the number `supported`.
  void RequireIfGiven(const char* key, size_t supported) const;
  // Calls Unsupported unless `key` is absent or is the flag `supported`.
  void RequireFlag(const char* key, bool supported) const;
  // Calls Unsupported unless `key` is the string `supported`.
  void RequireText(const char* key, std::string_view supported) const;
  // Calls Unsupported unless `key` is absent, or all its entries are the string `supported`.
  void RequireAllTexts(const char* key, std::string_view supported) const;
  // Calls Invalid if `product`, a width that is `key` times something else, is above
  // kMaxConfigSize.
  void CheckProduct(const char* key, size_t product) const;

  // Throws "KEY is VALUE, but `expectation`", for a value that no model can have.
  [[noreturn]] void Invalid(const char* key, std::string_view expectation) const;
  // Throws "KEY is VALUE, but Sluice supports only `supported`".
  [[noreturn]] void Unsupported(const char* key, std::string_view supported) const;

 private:
  ConfigObject(std::shared_ptr<const void> document, std::string source, const Field& field);

  Field At(const char* key) const;

  std::shared_ptr<const void> document_;  // Keeps alive the Json that `field_` refers to.
  std::string source_;
  std::shared_ptr<const Field> field_;
};

}  // namespace sluice
