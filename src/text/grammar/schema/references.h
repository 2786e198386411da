// Finds what a $ref points to within its own document, by JSON pointer, identifier or anchor.
#pragma once

#include <map>
#include <string>
#include <string_view>

#include "base/json/json.h"
#include "text/grammar/budget.h"

namespace sluice {

class SchemaReferences {
 public:
  struct Target {
    const Json* json = nullptr;  // Null if the reference leads nowhere in the document.
    std::string path;            // What messages call it, with a dot before each step.
  };

  // `id_keyword` is "$id", or "id" for the drafts before 6. `root` must outlive this.
  SchemaReferences(const Json& root, std::string_view id_keyword, Budget& budget);

  // Returns the target of the $ref that is a member of `schema`.
  const Target& Find(const Json& schema);

 private:
  void Scan(const Json& value, const std::string* base);
  const std::string* Register(std::string uri, const Json& value);
  Target Follow(const Json& resource, std::string_view pointer);

  const Json& root_;
  std::string_view id_keyword_;
  Budget& budget_;
  std::map<std::string, const Json*> identified_;
  std::map<const Json*, const std::string*> bases_;  // The base URI of each schema with a $ref.
  std::map<std::string, Target> targets_;
};

}  // namespace sluice
