#include <fmt/format.h>
#include <fmt/ranges.h>

#include "checkpoint/model_folder.h"
#include "cli/commands.h"
#include "cli/console.h"
#include "cli/input.h"
#include "cli/prompt.h"
#include "text/tokenize_line.h"

namespace sluice::cli {
namespace {

void TokenizeLines(const Tokenizer& tokenizer, Tokenizer::Mode mode) {
  InputLines lines;
  while (const std::optional<std::string> line = lines.Next()) {
    if (line->find_first_not_of(" \t") == std::string::npos) continue;
    std::vector<TokenId> ids;
    try {
      ids = TokenizeLine(tokenizer, *line, mode);
    } catch (const Error& error) {
      Fail(error.kind(), "standard input, line {}: {}", lines.number(), error.what());
    }
    PrintLine(fmt::format(R"({{"ids":[{}]}})", fmt::join(ids, ",")));
  }
}

}  // namespace

int TokenizeCommand(const TokenizeArgs& args) {
  const Tokenizer tokenizer =
      Tokenizer::Load(SystemStorage(), ModelFolders(SystemStorage(), args.model).front());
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
