// `sluice run`: answers one prompt, as running text or as one JSON object.
#include <algorithm>

#include <nlohmann/json.hpp>

#include "cli/commands/commands.h"
#include "cli/shared/answer_printer.h"
#include "cli/shared/console.h"
#include "cli/shared/dumps.h"
#include "cli/shared/input.h"
#include "cli/shared/input_budget.h"
#include "cli/shared/interrupt.h"
#include "cli/shared/prompt.h"
#include "cli/shared/report.h"
#include "engine/generation/query_memory.h"
#include "engine/session.h"
#include "serve/batch/footprint.h"
#include "serve/protocols/openai_scores.h"
#include "text/grammar/turn_grammar.h"

namespace sluice::cli {
namespace {

// Returns the answer's format, and its schema if it has one. The schema must fit `room_bytes`.
std::pair<ResponseFormat, Json> FormatOf(const RunArgs& args, uint64_t room_bytes) {
  if (!args.schema_file)
    return {args.json_object ? ResponseFormat::kJsonObject : ResponseFormat::kText, {}};
  constexpr uint64_t kCopies = 4;  // The chat request holds the schema, and is copied on its way.
  const std::string text =
      ReadUserFile(*args.schema_file, WithinRoom(room_bytes, batch::kTokenizingBytesPerByte));
  CheckInputRoom(*args.schema_file,
                 kCopies * batch::ParsingBytes(text) + batch::kTokenizingBytesPerByte * text.size(),
                 room_bytes);
  try {
    Json schema = ParseJson(text);
    Field(schema, "the schema").Required(Json::Type::kObject);
    return {ResponseFormat::kJsonSchema, std::move(schema)};
  } catch (const Error& error) {
    Fail(error.kind(), "{}: {}", *args.schema_file, error.what());
  }
}

// Reads the prompt, its images and the schema, each within the memory budget, and tokenizes them.
api::Opening OpeningOf(const RunArgs& args, Engine& engine, const api::TextProcessor& processor) {
  const std::vector<ImagePtr> images = ReadImages(args.generation.images, engine);
  // A schema is tokenized together with the prompt, so each has half of the room.
  const uint64_t room_bytes = RoomForInput(engine) / (args.schema_file ? 2 : 1);
  const std::pair<ResponseFormat, Json> form = FormatOf(args, room_bytes);
  const ReserveMemory reserve = [&](size_t bytes) {
    CheckInputRoom(args.schema_file.value_or("the answer's format"), bytes, room_bytes);
  };
  const auto open = [&](std::vector<TokenId> ids) {
    api::Opening opening =
        api::OpenText(processor, api::TokenizePrompt(processor, std::move(ids), images));
    opening.grammar = TextGrammar(form.first, form.second, reserve, /*strict=*/true);
    opening.is_structured = opening.grammar != nullptr;
    return opening;
  };
  if (args.prompt.ids) return open(ParseIds(*args.prompt.ids, processor.vocabulary()));
  const Tokenizer& tokenizer = processor.tokenizer();
  const std::string text =
      ReadPromptText(args.prompt, [&](const std::string& name, uint64_t bytes) {
        CheckPromptLength(name, bytes, processor);
        CheckInputRoom(name, bytes * batch::kTokenizingBytesPerByte, room_bytes);
      });
  if (text.empty() && images.empty())
    Fail(ErrorKind::kInput, "the prompt is empty. Give it some text.");
  if (args.prompt.raw) return open(tokenizer.EncodePrompt(text));
  ChatRequest chat = FirstTurn(args.generation, UserMessage(images, text));
  std::tie(chat.response_format, chat.response_schema) = form;
  return api::OpenChat(processor, chat, {}, reserve);
}

RouteTrace ReadRoutes(const std::string& path, Engine& engine) {
  // The file's text is held beside the experts' numbers, and one line at a time is parsed into JSON
  // values.
  constexpr uint64_t kBytesPerByte = 6, kBytesPerByteOfLine = 48;
  const uint64_t room_bytes = RoomForInput(engine);
  const std::string text = ReadUserFile(path, WithinRoom(room_bytes, kBytesPerByte));
  size_t longest = 0;
  for (size_t at = 0, end = 0; at < text.size(); at = end + 1) {
    end = std::min(text.find('\n', at), text.size());
    longest = std::max(longest, end - at);
  }
  CheckInputRoom(path, kBytesPerByte * text.size() + kBytesPerByteOfLine * longest, room_bytes);
  return {text, path, engine.runner().route_shape()};
}

nlohmann::ordered_json AnswerJson(const Request& request, const api::Reply& reply) {
  const OutputMessage message = reply.message();
  nlohmann::ordered_json json = {{"ids", reply.tokens()},
                                 {"text", message.content},
                                 {"reasoning", message.reasoning},
                                 {"tool_calls", nlohmann::ordered_json::array()},
                                 {"finish_reason", reply.finish_reason()},
                                 {"prompt_ids", request.prompt},
                                 {"seed", request.sampling.seed}};
  for (const ToolCall& call : message.tool_calls) {
    json["tool_calls"].push_back({{"name", call.name}, {"arguments", call.arguments}});
  }
  return json;
}

// Prints `json` with `scores` under a last key, "logprobs". The scores are turned into JSON a token
// at a time, since as JSON values they take over fifty times the memory.
void PrintJsonWithScores(const nlohmann::ordered_json& json,
                         std::span<const api::TokenScore> scores,
                         const api::TextProcessor& processor) {
  std::string head = api::Dump(json);
  head.back() = ',';
  Print(head + R"("logprobs":[)");
  for (size_t i = 0; i < scores.size(); ++i)
    Print((i == 0 ? "" : ",") + api::Dump(api::ScoreJson(scores[i], processor)));
  PrintLine("]}");
}

}  // namespace

int RunCommand(const RunArgs& args) {
  const Stopwatch opening;
  Engine engine(args.model, args.engine);
  const Checkpoint& checkpoint = engine.checkpoint();
  const api::TextProcessor processor(checkpoint);
  const double open_seconds = opening.seconds();
  WarnOfUnreadInput(args.prompt);

  const api::Settings& settings = args.generation.defaults.settings;
  const api::Opening prompt = OpeningOf(args, engine, processor);
  api::Reply reply(processor, prompt, settings);
  Request request = reply.MakeRequest();
  std::optional<RouteTrace> forced;
  if (args.force_routes)
    request.forced_routes = &forced.emplace(ReadRoutes(*args.force_routes, engine));

  const InterruptScope interrupt_scope;
  Dumps dumps(args, engine, request);
  ProgressMeter meter;
  AnswerPrinter printer;
  if (!args.json) printer.Follow(reply, processor);
  request.watcher = meter.Watch();
  Note(
      fmt::format("Model: {}, on {}.", ModelName(checkpoint), engine.backend().info().description));

  Session session(engine);
  const uint64_t token_bytes = api::AnswerTokenBytes(settings);
  if (settings.alternatives)
    session.scheduler().Check(request, settings.max_tokens.value_or(1) * token_bytes);
  HeldMemory answer_memory(session.scheduler().held());
  request.on_token = [&](TokenId) { answer_memory.Resize(reply.tokens().size() * token_bytes); };
  const Answer answer = session.Generate(request);
  // A dump may go to standard output too, and must then begin on a line of its own.
  try {
    reply.Finish(answer);
    printer.EndLine();
  } catch (const Error&) {
    dumps.Commit();
    throw;
  }
  dumps.Commit();
  PrefixCache& prefixes = session.scheduler().prefixes();
  prefixes.Flush();
  if (args.json) {
    nlohmann::ordered_json json = AnswerJson(request, reply);
    json["stats"] = StatsJson(engine, answer, open_seconds);
    json["stats"]["prefix_written_bytes"] = prefixes.bytes_written();
    settings.alternatives ? PrintJsonWithScores(json, reply.scores(), processor) : PrintJson(json);
  }
  WarnIfOutOfPositions(checkpoint, request, answer);
  Note(DescribeAnswer(answer));
  Note(DescribeMemory(engine));
  NotePrefixWrites(prefixes);
  if (answer.error) throw Error(*answer.error);
  return answer.finish == Finish::kInterrupted ? kExitInterrupted : kExitDone;
}

}  // namespace sluice::cli
