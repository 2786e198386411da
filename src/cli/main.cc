// The `sluice` program: parses the command line, applies the config file, runs the command, and
// turns its errors into an exit status.
#include <new>

#include "cli/commands/commands.h"
#include "cli/flags/completion.h"
#include "cli/flags/config_flags.h"
#include "cli/flags/flag_values.h"
#include "cli/flags/shared_flags.h"
#include "cli/flags/subcommands.h"
#include "cli/shared/console.h"
#include "cli/shared/interrupt.h"
#include "cli/shared/ranks.h"
#include "tools/synth/stand_in_folder.h"
#include "weights/hub/cache.h"

namespace sluice::cli {
namespace {

int Main(int argc, char** argv) {
  CLI::App app("Runs Kimi K3 and other large models exactly, streamed from disk.", "sluice");
  app.set_version_flag("--version", std::string("sluice ") + kVersion);
  app.require_subcommand(0, 1);
  RunArgs run;
  ChatArgs chat;
  BatchArgs batch;
  ServeArgs serve;
  TokenizeArgs tokenize;
  SynthArgs synth;
  PullArgs pull;
  DoctorArgs doctor;
  PlaceArgs place;
  VerifyArgs verify;
  CleanArgs clean;
  CompareArgs compare;
  PlanArgs plan;
  BenchArgs bench;
  std::vector<double> rank_weights;
  // `on_model` runs a command that opens a model. `on_ranks` runs one that generates, which under
  // mpirun uses all ranks.
  const auto on_model = [](auto& args, const auto& command) {
    AdjustForStandIn(args.model, args.engine);
    return command(args);
  };
  const auto on_ranks = [&](auto& args, const auto& command) {
    AdjustForStandIn(args.model, args.engine);
    return RunOnCoordinator(args.model, args.engine, rank_weights, [&] {
      ApplyModelSampling(*app.get_subcommands().front(), args.model,
                         args.generation.defaults.settings.sampling);
      return command(args);
    });
  };
  const std::pair<CLI::App*, std::function<int()>> commands[] = {
      {AddRun(app, run), [&] { return on_ranks(run, RunCommand); }},
      {AddChat(app, chat), [&] { return on_ranks(chat, ChatCommand); }},
      {AddBatch(app, batch), [&] { return on_ranks(batch, BatchCommand); }},
      {AddServe(app, serve), [&] { return on_ranks(serve, ServeCommand); }},
      {AddTokenize(app, tokenize), [&] { return TokenizeCommand(tokenize); }},
      {AddPull(app, pull), [&] { return PullCommand(pull); }},
      {AddDoctor(app, doctor), [&] { return DoctorCommand(doctor); }},
      {AddPlace(app, place),
       [&] { return place.remove ? PlaceCommand(place) : on_model(place, PlaceCommand); }},
      {AddVerify(app, verify), [&] { return on_model(verify, VerifyCommand); }},
      {AddClean(app, clean), [&] { return CleanCommand(clean); }},
      {AddPlan(app, plan), [&] { return PlanCommand(plan); }},
      {AddCompare(app, compare), [&] { return on_model(compare, CompareCommand); }},
      {AddSynth(app, synth), [&] { return SynthCommand(synth); }},
      {AddBench(app, bench), [&] { return on_model(bench, BenchCommand); }},
  };
  for (const char* name : {"run", "chat", "batch", "serve"})
    AddRankWeights(*app.get_subcommand(name), rank_weights);
  std::optional<std::string> config;
  for (const auto& [subcommand, command] : commands) {
    AddText(*subcommand, "--config", "FILE", config,
            "Defaults for flags (default: ~/.config/sluice/config.toml)");
    if (CLI::Option* model = subcommand->get_option_no_throw("MODEL"))
      model->transform(hub::FindInCache);
  }
  // The shells' completion scripts call this hidden command.
  if (argc > 1 && argv[1] == std::string_view("__complete")) {
    Print(Completions(app, std::vector<std::string>(argv + 2, argv + argc)));
    return kExitDone;
  }
  try {
    app.parse(argc, argv);
  } catch (const CLI::Success& help) {
    return app.exit(help);
  } catch (const CLI::ParseError& error) {
    Fail(ErrorKind::kUsage, "{}\nSee --help.", error.what());
  }
  for (CLI::App* subcommand : app.get_subcommands()) {
    ApplyConfig(ReadConfigFile(config), app, *subcommand);
    CheckTextArguments(*subcommand);
    const bool needs_model = subcommand->get_name() == "chat" || subcommand->get_name() == "serve";
    if (needs_model && subcommand->count("MODEL") == 0)
      Fail(ErrorKind::kUsage,
           "MODEL is required, unless the config file has a model.\nSee --help.");
  }
  for (const GenerationArgs* args :
       {&run.generation, &chat.generation, &batch.generation, &serve.generation}) {
    api::CheckSettings(args->defaults.settings);
  }
  for (const auto& [subcommand, command] : commands) {
    if (subcommand->parsed()) return command();
  }
  Note(app.help());
  return kExitUsage;
}

}  // namespace
}  // namespace sluice::cli

int main(int argc, char** argv) {
  using namespace sluice::cli;
  ReserveStandardStreams();
  ExitOnInterrupt();
  try {
    return Main(argc, argv);
  } catch (const sluice::Error& error) {
    ReportError(error.what());
    return error.kind() == sluice::ErrorKind::kUsage ? kExitUsage : kExitFailed;
  } catch (const std::bad_alloc&) {
    ReportError(
        "the system has no more memory to give. Close other programs, or lower --memory if the "
        "command takes it.");
  } catch (const std::exception& error) {
    ReportError(error.what());
  }
  return kExitFailed;
}
