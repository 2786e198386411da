#pragma once

#include <filesystem>
#include <string>

// The files of Hugging Face's own client.
namespace sluice::hub {

std::filesystem::path TokenPath();

// OWNER/NAME or NAME, in the characters that the Hub allows.
bool IsRepositoryName(std::string_view name);

// The snapshot of the repository `model`, if that is no path and the cache has it. Else `model`.
std::string FindInCache(const std::string& model);

}  // namespace sluice::hub
