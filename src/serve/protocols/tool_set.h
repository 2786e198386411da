// The tools that a request offers, loads and removes, and its choice among them. A deferred tool
// stays out of the prompt until the conversation loads it, and is then declared at that place, so
// that the prompt's beginning stays in the prefix cache.
#pragma once

#include <map>
#include <memory>
#include <optional>
#include <set>
#include <string>
#include <vector>

#include "serve/protocols/tool_definition.h"
#include "text/chat/chat_request.h"

namespace sluice::api {

// Every method throws kInput, naming the field. `chat`, `warnings` and the body must outlive the
// set.
class ToolSet {
 public:
  // `vendor` decides how tools are spelled.
  ToolSet(Vendor vendor, ChatRequest& chat, Warnings& warnings)
      : vendor_(vendor), chat_(chat), warnings_(warnings) {}

  // Reads the request's own array of tools into the chat, in place of any that it has.
  void Offer(const Field& tools);
  // Notes tools that the chat has as the client sent them, within a message.
  void NoteDeclared(const Field& tools);
  // Reads `tool_choice`. Call it once the whole conversation has been read.
  void Choose(const Field& choice);

  // Load makes a deferred tool available. Define does so for a tool or a namespace that is given
  // here, and returns the qualified names. Both take effect with the next DeclareLoaded.
  void Load(const std::string& name);
  std::vector<std::string> Define(const Field& tool);
  // Forbids further calls of a tool or a namespace. Returns a sentence that tells the model so.
  std::string Remove(const Field& reference);
  // Adds a message to the chat that declares the tools loaded since the last call, if any.
  void DeclareLoaded();

  const ToolNames& names() const { return names_; }

 private:
  // Returns nothing for a tool that the client does not define, and several for a
  // namespace.
  std::vector<ToolDefinition> Read(const Field& tool);
  void Register(const ToolDefinition& tool, const Field& field);
  void ChooseMode(const Field& mode);
  void ChooseAllowed(const Field& allowed);
  void AllowOnly(std::set<std::string> names);
  // Puts a deferred tool at the beginning of the prompt, with the others.
  void OfferNow(const std::string& name);
  // Returns the qualified names of the tools that a choice or a removal refers to.
  std::vector<std::string> NamesIn(const Field& reference) const;

  Vendor vendor_;
  ChatRequest& chat_;
  Warnings& warnings_;
  ToolNames names_;
  std::map<std::string, Json> deferred_;  // The declarations that are not yet in the prompt.
  std::vector<Json> loaded_;
  std::map<std::string, uint64_t> checksums_;  // Of each tool's latest declaration.
  std::set<std::string> removed_;
  std::optional<Field> unknown_;  // The first tool of a type that can be neither run nor left out.
  std::set<std::string> hosted_names_;
  std::shared_ptr<const Refusal> hosted_;  // The refusal for the first tool that was left out.
};

}  // namespace sluice::api
