#include "text/grammar/schema/document.h"

#include <algorithm>

#include "text/grammar/schema/reader.h"

namespace sluice {

SchemaDocument::SchemaDocument(const SchemaSource& source, Budget& budget)
    : source_(source), budget_(budget) {
  ReadSchemas(source.json, *this);
}

Schema& SchemaDocument::Add(const Schema* parent, std::string step) {
  budget_.Spend(8);
  // The rest is for the entries by which its parent and the reader find it.
  budget_.Take(sizeof(Schema) + step.size() + 256);
  return schemas_.emplace_back(Schema{.parent = parent, .step = std::move(step)});
}

void SchemaDocument::CannotEnforce(const Schema& schema, std::string_view keyword,
                                   std::string_view reason) {
  if (unenforced_.size() == Grammar::kMaxUnenforced) return;
  std::string path;
  for (const Schema* each = &schema; each != nullptr; each = each->parent)
    path.insert(0, each->step);
  if (source_.strict) {
    if (reason.ends_with('.')) reason.remove_suffix(1);
    const std::string fault =
        keyword.empty() ? ""
                        : fmt::format("the keyword {} cannot be enforced: ", QuoteJson(keyword));
    // The path and the reason may quote the schema, while the keyword is one of the standard's.
    throw Refusal(
        fmt::format("{}{}: {}{}.", source_.name, path, fault, reason),
        fmt::format("a schema's {} cannot be enforced.", keyword.empty() ? "part" : keyword));
  }
  budget_.Spend(1 + path.size() / 16);
  path = fmt::format("{}{}{}{}", source_.list_prefix, path, keyword.empty() ? "" : ".", keyword);
  if (source_.list_prefix.empty()) path = path.empty() ? "schema" : path.substr(1);
  if (std::ranges::count(unenforced_, path) != 0) return;
  budget_.Take(path.size());
  unenforced_.push_back(std::move(path));
}

const Automaton* SchemaDocument::Pattern(const Schema& schema, std::string_view keyword,
                                         std::string_view pattern, Reading reading) {
  budget_.Spend(1 + pattern.size() / 256);
  const auto [entry, added] = patterns_.try_emplace({pattern, reading});
  if (added) {
    entry->second =
        TryAutomaton(schema, keyword, [&] { return CompilePattern(pattern, reading, budget_); });
  } else if (entry->second == nullptr) {
    CannotEnforce(schema, keyword, "its pattern is not supported");
  }
  return entry->second;
}

}  // namespace sluice
