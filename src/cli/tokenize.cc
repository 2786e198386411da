#include <iostream>

#include <fmt/format.h>
#include <fmt/ranges.h>

#include "cli/commands.h"
#include "cli/console.h"
#include "cli/prompt.h"
#include "text/tokenize_line.h"
#include "text/utf8.h"

namespace sluice::cli {
namespace {

void TokenizeLines(const Tokenizer& tokenizer, Tokenizer::Mode mode) {
  std::ios::sync_with_stdio(false);
  size_t number = 0;
  for (std::string line; std::getline(std::cin, line);) {
    const std::string_view json = ++number == 1 ? WithoutByteOrderMark(line) : line;
    if (json.find_first_not_of(" \t\r") == std::string_view::npos) continue;
    std::vector<TokenId> ids;
    try {
      ids = TokenizeLine(tokenizer, json, mode);
    } catch (const Error& error) {
      Fail(error.kind(), "standard input, line {}: {}", number, error.what());
    }
    PrintLine(fmt::format(R"({{"ids":[{}]}})", fmt::join(ids, ",")));
  }
}

}  // namespace

int TokenizeCommand(const TokenizeArgs& args) {
  const Tokenizer tokenizer = Tokenizer::Load(SystemStorage(), args.model);
  const auto mode = args.special ? Tokenizer::Mode::kSpecial : Tokenizer::Mode::kOrdinary;
  if (args.jsonl) {
    TokenizeLines(tokenizer, mode);
  } else {
    PrintLine(
        fmt::format("{}", fmt::join(tokenizer.Encode(ReadPromptText(args.prompt), mode), ",")));
  }
  return kExitDone;
}

}  // namespace sluice::cli
