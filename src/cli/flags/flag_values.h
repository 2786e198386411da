// Adds flags of the common kinds to a CLI11 command, and parses their values. An Error that a
// setter throws is shown after the flag's name.
#pragma once

#include <cstdint>
#include <functional>
#include <optional>
#include <string>
#include <string_view>

#include <CLI/CLI.hpp>

namespace sluice::cli {

using Setter = std::function<void(const std::string&)>;

// Adds a flag with one value. If the flag is given several times, the last value counts.
CLI::Option* AddValue(CLI::App& app, const std::string& names, const std::string& type,
                      const std::string& help, const Setter& set);
// Adds a flag that may repeat, and calls `add` with each value.
CLI::Option* AddEach(CLI::App& app, const std::string& name, const std::string& type,
                     const std::string& help, const Setter& add);
// Adds a flag that may be given only once.
CLI::Option* AddText(CLI::App& app, const std::string& names, const std::string& type,
                     std::optional<std::string>& to, const std::string& help);
void AddSize(CLI::App& app, const std::string& names, std::optional<uint64_t>& to,
             const std::string& help);

// Throws kUsage if an argument of the parsed `command` that is text is not valid UTF-8. Paths may
// hold any bytes.
void CheckTextArguments(const CLI::App& command);

// These three functions throw kUsage. CLI11's own parsing would wrap -1 around, and read 010 as 8.
uint64_t ParseCount(std::string_view text, uint64_t min, uint64_t max);
double ParseNumber(const std::string& text, double min, double max);
double ParseRate(std::string_view text);

template <typename T>
CLI::Option* AddCount(CLI::App& app, const std::string& names, T& to, uint64_t min, uint64_t max,
                      const std::string& help) {
  return AddValue(app, names, "N", help,
                  [&to, min, max](const std::string& value) { to = ParseCount(value, min, max); });
}

}  // namespace sluice::cli
