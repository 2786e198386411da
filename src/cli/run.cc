#include <nlohmann/json.hpp>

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

std::vector<TokenId> EncodePrompt(const RunArgs& args, const Tokenizer& tokenizer,
                                  const std::string& text) {
  if (text.empty()) Fail(ErrorKind::kInput, "the prompt is empty. Give it some text.");
  return args.prompt.raw ? tokenizer.Encode(text, Tokenizer::Mode::kSpecial)
                         : EncodeFirstTurn(tokenizer, args.generation, text);
}

std::string_view FinishName(Finish finish, const OutputMessage& message) {
  if (finish == Finish::kInterrupted) return "interrupted";
  if (finish == Finish::kFailed) return "error";
  if (finish == Finish::kLength) return "length";
  return message.tool_calls.empty() ? "stop" : "tool_calls";
}

nlohmann::ordered_json AnswerJson(const Request& request, const Answer& answer,
                                  const OutputMessage& message) {
  nlohmann::ordered_json json = {{"ids", answer.tokens},
                                 {"text", message.content},
                                 {"reasoning", message.reasoning},
                                 {"tool_calls", nlohmann::ordered_json::array()},
                                 {"finish_reason", FinishName(answer.finish, message)},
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
  const Stopwatch opening;
  Engine engine(args.model, args.engine);
  const Checkpoint& checkpoint = engine.checkpoint();
  std::optional<Tokenizer> loaded;
  if (!args.prompt.ids || Tokenizer::Present(SystemStorage(), checkpoint.folder)) {
    loaded = LoadTokenizer(checkpoint);
  }
  const Tokenizer* tokenizer = loaded ? &*loaded : nullptr;
  const double open_seconds = opening.seconds();
  WarnOfUnreadInput(args.prompt);

  Request request = MakeRequest(args.generation, checkpoint, tokenizer);
  request.prompt = args.prompt.ids ? ParseIds(*args.prompt.ids, checkpoint.config.vocabulary)
                                   : EncodePrompt(args, *tokenizer, text);
  std::optional<RouteTrace> forced;
  if (args.force_routes) {
    request.forced_routes =
        &forced.emplace(ReadUserFile(*args.force_routes), *args.force_routes, engine.route_shape());
  }

  const InterruptScope interrupt_scope;
  Dumps dumps(args, engine, request);
  ProgressMeter meter;
  AnswerPrinter printer({.tokenizer = tokenizer,
                         .chat = !args.prompt.ids && !args.prompt.raw,
                         .thinking = args.generation.effort != Effort::kNone,
                         .hidden = request.stop_tokens,
                         .silent = args.json});
  request.watcher = meter.Watch();
  request.on_token = [&](TokenId id) { printer.Push(id); };
  Note(fmt::format("Model: {}, on {}.", ModelName(checkpoint), engine.backend().description()));

  const Answer answer = Session(engine).Generate(request);
  printer.Finish();
  dumps.Commit();
  if (args.json) {
    nlohmann::ordered_json json = AnswerJson(request, answer, printer.message());
    json["stats"] = StatsJson(engine, answer, open_seconds);
    PrintJson(json);
  }
  WarnIfOutOfPositions(checkpoint, request, answer);
  Note(DescribeAnswer(answer));
  Note(DescribeMemory(engine));
  if (answer.error) throw Error(*answer.error);
  return answer.finish == Finish::kInterrupted ? kExitInterrupted : kExitDone;
}

}  // namespace sluice::cli
