#include "cli/commands/commands.h"
#include "cli/shared/console.h"
#include "cli/shared/input.h"
#include "cli/shared/interrupt.h"
#include "cli/shared/report.h"
#include "serve/server/server.h"
#include "tools/simulation/script.h"

namespace sluice::cli {
namespace {

// The first SIGTERM drains the server. A second one, or Ctrl-C, stops it.
server::RunState StateFromSignals() {
  if (InterruptScope::interrupted() || Terminations() > 1) return server::RunState::kStop;
  return Terminations() > 0 ? server::RunState::kDrain : server::RunState::kServe;
}

}  // namespace

int ServeCommand(ServeArgs args) {
  server::Options& options = args.server;
  options.defaults = args.generation.defaults;
  const auto script_lines = args.script ? ReadUserLines(*args.script) : std::vector<std::string>();
  // The script needs the model's tokenizer, so it is parsed only after the port has been taken.
  std::optional<Script> script;
  if (args.script) options.adjust_request = [&script](Request& request) { script->Apply(request); };
  server::Server server(std::move(options));
  // Clients wait for these answers, so no sequence may be left out of a pass to raise throughput.
  args.engine.always_share = true;
  Engine engine(args.model, args.engine);
  Note(fmt::format("Model: {}, on {}.", ModelName(engine.checkpoint()),
                   engine.backend().info().description));
  if (args.script) Warn("answers follow the script, not the model.");

  const InterruptScope interrupt_scope(InterruptScope::IdleSleep::kAllowed);
  CountTerminations();
  const api::TextProcessor processor(engine.checkpoint());
  script.emplace(script_lines, processor);
  ProgressMeter meter;
  server.Run(engine, processor, args.name.value_or(FolderName(engine.checkpoint())),
             {.wanted_state = StateFromSignals,
              .progress = meter.Watch().progress,
              .on_ready = [&] { Note(fmt::format("{}\nReady.", DescribeMemory(engine))); },
              .log = Note});
  return InterruptScope::interrupted() ? kExitInterrupted : kExitDone;
}

}  // namespace sluice::cli
