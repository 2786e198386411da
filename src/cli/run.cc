#include <nlohmann/json.hpp>

#include "api/dialects/openai_scores.h"
#include "cli/answer_printer.h"
#include "cli/commands.h"
#include "cli/console.h"
#include "cli/dumps.h"
#include "cli/input.h"
#include "cli/interrupt.h"
#include "cli/prompt.h"
#include "cli/report.h"
#include "engine/session.h"

namespace sluice::cli {
namespace {

// The files of --dump-logits and --dump-routes, which listen to a request.
class Dumps {
 public:
  Dumps(const RunArgs& args, const Engine& engine, Request& request) {
    if (args.dump_logits) {
      logits_.emplace(*args.dump_logits, engine.model().vocabulary);
      request.on_logits = [this](size_t, std::span<const float> row) { logits_->Append(row); };
    }
    if (args.dump_routes) {
      const RouteShape shape = engine.route_shape();
      routes_.emplace(*args.dump_routes);
      routes_->Write(RouteHeaderLine(shape, ModelName(engine.checkpoint())));
      request.on_routes = [this, shape, &request](size_t position, auto experts) {
        routes_->Write(RouteLine(shape, position, position < request.prompt.size(), experts));
      };
    }
  }

  void Commit() {
    if (logits_) logits_->Commit();
    if (routes_) routes_->Commit();
  }

 private:
  std::optional<NpyWriter> logits_;
  std::optional<OutputFile> routes_;
};

std::pair<ResponseFormat, Json> FormatOf(const RunArgs& args) {
  if (!args.schema_file)
    return {args.json_object ? ResponseFormat::kJsonObject : ResponseFormat::kText, {}};
  const std::string text = ReadUserFile(*args.schema_file);
  try {
    Json schema = ParseJson(text);
    Field(schema, "the schema").Required(Json::Type::kObject);
    return {ResponseFormat::kJsonSchema, std::move(schema)};
  } catch (const Error& error) {
    Fail(error.kind(), "{}: {}", *args.schema_file, error.what());
  }
}

api::Opening OpeningOf(const RunArgs& args, const api::Lexicon& lexicon, const std::string& text,
                       std::span<const ImagePtr> images) {
  const std::pair<ResponseFormat, Json> form = FormatOf(args);
  const auto open = [&](std::vector<TokenId> ids) {
    return api::OpenText(lexicon, api::PassageOf(lexicon, std::move(ids), images), form.first,
                         form.second);
  };
  if (args.prompt.ids) return open(ParseIds(*args.prompt.ids, lexicon.vocabulary()));
  const Tokenizer& tokenizer = lexicon.tokenizer();
  if (text.empty() && images.empty())
    Fail(ErrorKind::kInput, "the prompt is empty. Give it some text.");
  if (args.prompt.raw) return open(tokenizer.EncodePrompt(text));
  ChatRequest chat = FirstTurn(args.generation, UserMessage(images, text));
  std::tie(chat.response_format, chat.response_schema) = form;
  return api::OpenChat(lexicon, chat);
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

}  // namespace

int RunCommand(const RunArgs& args) {
  const std::string text = args.prompt.ids ? "" : ReadPromptText(args.prompt);
  const std::vector<ImagePtr> images = ReadImages(args.generation.images);
  const Stopwatch opening;
  Engine engine(args.model, args.engine);
  const Checkpoint& checkpoint = engine.checkpoint();
  const api::Lexicon lexicon(checkpoint);
  const double open_seconds = opening.seconds();
  WarnOfUnreadInput(args.prompt);

  const api::Settings& settings = args.generation.defaults.settings;
  const api::Opening prompt = OpeningOf(args, lexicon, text, images);
  api::Reply reply(lexicon, prompt, settings);
  Request request = reply.MakeRequest();
  std::optional<RouteTrace> forced;
  if (args.force_routes) {
    request.forced_routes =
        &forced.emplace(ReadUserFile(*args.force_routes), *args.force_routes, engine.route_shape());
  }

  const InterruptScope interrupt_scope;
  Dumps dumps(args, engine, request);
  ProgressMeter meter;
  AnswerPrinter printer;
  if (!args.json) printer.Follow(reply, lexicon);
  request.watcher = meter.Watch();
  Note(fmt::format("Model: {}, on {}.", ModelName(checkpoint), engine.backend().description()));

  Session session(engine);
  const Answer answer = session.Generate(request);
  dumps.Commit();
  reply.Finish(answer);
  printer.EndLine();
  Prefixes& prefixes = session.scheduler().prefixes();
  prefixes.Flush();
  if (args.json) {
    nlohmann::ordered_json json = AnswerJson(request, reply);
    if (settings.alternatives) json["logprobs"] = api::ScoresJson(reply.scores(), lexicon);
    json["stats"] = StatsJson(engine, answer, open_seconds);
    json["stats"]["prefix_written_bytes"] = prefixes.bytes_written();
    PrintJson(json);
  }
  WarnIfOutOfPositions(checkpoint, request, answer);
  Note(DescribeAnswer(answer));
  Note(DescribeMemory(engine));
  NoteWear(prefixes);
  if (answer.error) throw Error(*answer.error);
  return answer.finish == Finish::kInterrupted ? kExitInterrupted : kExitDone;
}

}  // namespace sluice::cli
