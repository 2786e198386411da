#include "cli/flags/flag_values.h"

#include <algorithm>
#include <vector>

#include "base/error.h"
#include "base/numbers.h"
#include "base/units.h"
#include "base/utf8.h"

namespace sluice::cli {

namespace {

// Calls `set`, and has CLI11 show an Error that it throws after the flag's `names`.
void SetFlag(const std::string& names, const Setter& set, const std::string& value) {
  try {
    set(value);
  } catch (const Error& error) {
    throw CLI::ValidationError(names, error.what());
  }
}

}  // namespace

CLI::Option* AddValue(CLI::App& app, const std::string& names, const std::string& type,
                      const std::string& help, const Setter& set) {
  const auto parse = [=](const std::string& value) { SetFlag(names, set, value); };
  return app.add_option_function<std::string>(names, parse, help)
      ->type_name(type)
      ->multi_option_policy(CLI::MultiOptionPolicy::TakeLast);
}

CLI::Option* AddText(CLI::App& app, const std::string& names, const std::string& type,
                     std::optional<std::string>& to, const std::string& help) {
  return AddValue(app, names, type, help, [&to](const std::string& value) { to = value; })
      ->multi_option_policy(CLI::MultiOptionPolicy::Throw);
}

void AddSize(CLI::App& app, const std::string& names, std::optional<uint64_t>& to,
             const std::string& help) {
  AddValue(app, names, "SIZE", help, [&to](const std::string& value) { to = ParseSize(value); });
}

CLI::Option* AddEach(CLI::App& app, const std::string& name, const std::string& type,
                     const std::string& help, const Setter& add) {
  const auto parse = [=](const std::vector<std::string>& values) {
    for (const std::string& value : values) SetFlag(name, add, value);
  };
  return app.add_option_function<std::vector<std::string>>(name, parse, help)
      ->type_name(type)
      ->allow_extra_args(false);
}

void CheckTextArguments(const CLI::App& command) {
  // A flag is known by the type that --help shows, and a positional argument by its name.
  constexpr std::string_view kTexts[] = {"TEXT", "NAME", "KEY", "URL", "ADDRESS", "REPO", "PROMPT"};
  for (const CLI::Option* option : command.get_options()) {
    const std::string name = option->get_name();
    if (std::ranges::count(kTexts, option->nonpositional() ? option->get_type_name() : name) == 0)
      continue;
    for (const std::string& value : option->results()) {
      const size_t valid = ValidUtf8Prefix(value);
      if (valid == value.size()) continue;
      Fail(ErrorKind::kUsage,
           "{} is not valid UTF-8: it has the byte 0x{:02X} at offset {}. Set the terminal or the "
           "script to UTF-8, or convert the text with iconv.",
           name, static_cast<uint8_t>(value[valid]), valid);
    }
  }
}

double ParseNumber(const std::string& text, double min, double max) {
  const std::optional<double> number = ParseDouble(text);
  if (number && *number >= min && *number <= max) return *number;
  Fail(ErrorKind::kUsage, "'{}' is not a number from {} to {}.", text, min, max);
}

uint64_t ParseCount(std::string_view text, uint64_t min, uint64_t max) {
  const std::optional<uint64_t> count = ParseInteger<uint64_t>(text);
  if (count && *count >= min && *count <= max) return *count;
  Fail(ErrorKind::kUsage, "'{}' is not a whole number from {} to {}.", text, min, max);
}

double ParseRate(std::string_view text) {
  const uint64_t rate = ParseSize(text.ends_with("/s") ? text.substr(0, text.size() - 2) : text);
  if (rate < 1'000'000) Fail(ErrorKind::kUsage, "'{}' is less than 1M bytes a second.", text);
  return static_cast<double>(rate);
}

}  // namespace sluice::cli
