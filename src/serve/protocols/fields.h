// Readers for the fields that several protocols spell alike. All throw kInput, naming the field.
#pragma once

#include <initializer_list>
#include <set>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "engine/generation/query.h"

namespace sluice::api {

// Text that a response repeats from its request takes this many times its size: as JSON values, as
// copies of those in an event, and in the output buffers.
inline constexpr size_t kRepeatedTextCopies = 12;

// Refuses a body that uses one of the named fields. Each name comes with what to do instead. A
// value that only spells out the default is accepted.
void RefuseFields(const Field& body,
                  std::initializer_list<std::pair<std::string_view, std::string_view>> remedies);

std::vector<TokenId> ReadIds(const Field& field, const TextProcessor& processor);
// Overwrites those of the sampling settings that `body` gives.
void ReadSampling(const Field& body, const TextProcessor& processor, Sampling& sampling);
// `field` is a string or an array of strings.
void ReadStopStrings(const Field& field, Settings& settings);
Effort ReadEffort(const Field& field, Effort fallback);
// Returns the scope of vLLM's `cache_salt`, or the default scope if the body has none.
CacheScope ReadCacheSalt(const Field& body);

// Throws unless the field is a string, or an array that has a part. Text under a misspelt key must
// not be answered as if the user had said nothing.
void RequireContent(const Field& content);
// Returns the text of one part of a message's content, whose type must be one of `types`.
std::string ReadTextPart(const Field& part, std::initializer_list<std::string_view> types);
// Returns the texts of `field`, which is a string or an array of parts that ReadTextPart accepts.
std::vector<std::string> ReadTexts(const Field& field,
                                   std::initializer_list<std::string_view> types);

// Checks a tool's name and parameters, and adds the name to `names`, which must not have it yet.
void CheckFunction(const Field& name, const Field& parameters, std::set<std::string>& names);
// Converts a tool whose name and schema are top-level members into the nested form that the chat
// format takes.
Json ReadFlatTool(const Field& tool, std::string_view parameters_key, std::set<std::string>& names);

// Returns the chat's last message if it has that role, or else a new one. Consecutive blocks or
// items of one role make one turn.
ChatMessage& TurnOf(Role role, ChatRequest& chat);

// Calls OpenChat, with the default thinking budget if `chat` has none.
Opening OpenWithDefaults(const TextProcessor& processor, ChatRequest chat, const Defaults& defaults,
                         const ReserveMemory& reserve);

}  // namespace sluice::api
