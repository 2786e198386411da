// Readers for the fields that several protocols spell alike. All throw kInput, naming the field.
#pragma once

#include <initializer_list>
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
// Reads a limit on an answer's tokens, if the field is given. With `zero_is_none`, 0 is no limit.
void ReadMaxTokens(const Field& field, bool zero_is_none, Settings& settings);
// Returns the scope of vLLM's `cache_salt`, or the default scope if the body has none.
CacheScope ReadCacheSalt(const Field& body);

// Reads an answer's format that has the members `schema` and `strict`.
void ReadFlatSchema(const Field& format, ChatRequest& chat);

// Throws unless the field is a string, or an array that has a part. Text under a misspelt key must
// not be answered as if the user had said nothing.
void RequireContent(const Field& content);

}  // namespace sluice::api
