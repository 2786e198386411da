#include "text/chat/roles/template_outline.h"

#include <algorithm>
#include <optional>
#include <span>
#include <utility>
#include <vector>

#include <fmt/format.h>

#include "base/hash.h"
#include "text/chat/roles/jinja_lexer.h"

namespace sluice {
namespace {

using JinjaTokens = std::vector<std::string>;
using PieceKind = JinjaPiece::Kind;

JinjaTokens WithSubscriptsAsAttributes(const JinjaTokens& tokens) {
  JinjaTokens result;
  for (size_t i = 0; i < tokens.size(); ++i) {
    if (i + 2 < tokens.size() && tokens[i] == "[" && tokens[i + 1].starts_with('"') &&
        tokens[i + 2] == "]") {
      result.insert(result.end(), {".", tokens[i + 1].substr(1)});
      i += 2;
    } else {
      result.push_back(tokens[i]);
    }
  }
  return result;
}

// Returns the operands of a concatenation. Any other expression is its own only operand.
std::vector<JinjaTokens> OperandsOf(const JinjaTokens& expression) {
  constexpr std::string_view kBindLooser[] = {"if", "and", "or", "not", "in", "is",
                                              "=",  "<",   ">",  "-",   ","};
  std::vector<JinjaTokens> operands(1);
  int depth = 0;
  for (const std::string& token : expression) {
    if (token == "(" || token == "[" || token == "{") ++depth;
    if (token == ")" || token == "]" || token == "}") --depth;
    if (depth == 0 && std::ranges::count(kBindLooser, token) != 0) return {expression};
    if (depth == 0 && (token == "+" || token == "~")) {
      operands.emplace_back();
    } else {
      operands.back().push_back(token);
    }
  }
  return operands;
}

// In the result, all constant output is text, and no two pieces of text are neighbours.
std::vector<JinjaPiece> Normalized(std::span<const JinjaPiece> pieces) {
  std::vector<JinjaPiece> result;
  const auto add_text = [&](std::string_view text) {
    if (text.empty()) return;
    if (result.empty() || result.back().kind != PieceKind::kText)
      result.push_back({PieceKind::kText});
    result.back().text += text;
  };
  for (const JinjaPiece& piece : pieces) {
    JinjaTokens tokens = WithSubscriptsAsAttributes(piece.tokens);
    if (piece.kind == PieceKind::kText) {
      add_text(piece.text);
    } else if (piece.kind == PieceKind::kExpression) {
      for (JinjaTokens& operand : OperandsOf(tokens)) {
        if (operand.size() == 1 && operand.front().starts_with('"')) {
          add_text(std::string_view(operand.front()).substr(1));
        } else {
          result.push_back({piece.kind, "", std::move(operand)});
        }
      }
    } else if (tokens != JinjaTokens{"generation"} && tokens != JinjaTokens{"endgeneration"}) {
      result.push_back({piece.kind, "", std::move(tokens)});
    }
  }
  return result;
}

// Finds a whole system message in ChatML's markers, and blanks it there and wherever it is a piece
// by itself, as it is where Qwen2.5's template adds tools to it.
std::string TakeSystemMessage(std::vector<JinjaPiece>& pieces) {
  constexpr std::string_view kOpening = "<|im_start|>system\n", kClosing = "<|im_end|>";
  for (JinjaPiece& piece : pieces) {
    if (!piece.text.starts_with(kOpening)) continue;
    const size_t end = piece.text.find("<|", kOpening.size());
    if (end == kOpening.size() || end != piece.text.find(kClosing) || end == std::string::npos)
      continue;
    std::string message = piece.text.substr(kOpening.size(), end - kOpening.size());
    piece.text.replace(kOpening.size(), message.size(), "<|default|>");
    for (JinjaPiece& other : pieces) {
      if (other.text == message) other.text = "<|default|>";
    }
    return message;
  }
  return "";
}

}  // namespace

TemplateOutline OutlineOf(std::string_view jinja) {
  // Published templates have a few thousand bytes, and lexing takes many times a template's size.
  constexpr size_t kMaxTemplateBytes = 256 << 10;
  if (jinja.size() > kMaxTemplateBytes) return {};
  const std::optional<std::vector<JinjaPiece>> lexed = LexJinja(jinja);
  if (!lexed) return {};
  std::vector<JinjaPiece> pieces = Normalized(*lexed);
  TemplateOutline outline = {.default_system_message = TakeSystemMessage(pieces)};
  outline.starts_with_bos = !pieces.empty() && pieces.front().kind == PieceKind::kExpression &&
                            pieces.front().tokens == JinjaTokens{"bos_token"};
  std::string all;
  for (const JinjaPiece& piece : std::span(pieces).subspan(outline.starts_with_bos ? 1 : 0)) {
    all += fmt::format("{}{}:{}", static_cast<char>(piece.kind), piece.text.size(), piece.text);
    for (const std::string& token : piece.tokens) all += fmt::format(" {}:{}", token.size(), token);
  }
  outline.fingerprint = TextChecksum(all);
  return outline;
}

}  // namespace sluice
