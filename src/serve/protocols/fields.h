#pragma once

#include <initializer_list>
#include <set>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "engine/generation/query.h"

// Parts of a request that several dialects spell alike. All throw kInput, naming the field.
namespace sluice::api {

// What a response repeats of its request takes so many times its text: as JSON values, as copies of
// those in an event, and on its way out.
inline constexpr size_t kRepeatedTextCopies = 12;

// Each name comes with what to do instead. A value that only spells out the default passes.
void RefuseFields(const Field& body,
                  std::initializer_list<std::pair<std::string_view, std::string_view>> remedies);

std::vector<TokenId> ReadIds(const Field& field, const TextProcessor& processor);
void ReadSampling(const Field& body, const TextProcessor& processor, Sampling& sampling);
// A string, or an array of them.
void ReadStopStrings(const Field& field, Settings& settings);
Effort ReadEffort(const Field& field, Effort fallback);
// Returns the scope of vLLM's `cache_salt`, or the default scope if the body has none.
CacheScope ReadCacheSalt(const Field& body);

// Throws unless the field is a string, or an array that has a part. Text under a misspelt key must
// not be answered as if the user had said nothing.
void RequireContent(const Field& content);
// The text of a part of a message's content, whose type must be one of `types`.
std::string ReadTextPart(const Field& part, std::initializer_list<std::string_view> types);
// A string, or an array of such parts.
std::vector<std::string> ReadTexts(const Field& field,
                                   std::initializer_list<std::string_view> types);

// Adds its name to `names`, which must lack it.
void CheckFunction(const Field& name, const Field& parameters, std::set<std::string>& names);
// A tool whose members lie at its top, in the form that the chat format declares.
Json ReadFlatTool(const Field& tool, std::string_view parameters_key, std::set<std::string>& names);

// Returns the chat's last message if it has that role, or else a new one. Consecutive blocks or
// items of one role make one turn.
ChatMessage& TurnOf(Role role, ChatRequest& chat);

// The opening for it, with the default thinking budget if it has none.
Opening OpenWithDefaults(const TextProcessor& processor, ChatRequest chat, const Defaults& defaults,
                         const ReserveMemory& reserve);

}  // namespace sluice::api
