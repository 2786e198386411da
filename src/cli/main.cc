// The command line: the only file that knows CLI11, which is slow to compile.

#include <charconv>
#include <map>
#include <new>
#include <random>

#include <CLI/CLI.hpp>

#include "base/units.h"
#include "cli/commands.h"
#include "cli/console.h"
#include "cli/interrupt.h"
#include "io/paths.h"
#include "io/simulated_drives.h"

namespace sluice::cli {
namespace {

// Calls `set` with the flag's value, and puts the flag's name before what it throws.
CLI::Option* AddValue(CLI::App& app, const std::string& names, const std::string& type,
                      const std::string& help, const std::function<void(const std::string&)>& set) {
  const auto parse = [=](const std::string& value) {
    try {
      set(value);
    } catch (const Error& error) {
      throw CLI::ValidationError(names, error.what());
    }
  };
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

// CLI11's own would wrap -1 around, and read 010 as 8.
template <typename T>
void AddCount(CLI::App& app, const std::string& names, T& to, uint64_t least, uint64_t most,
              const std::string& help) {
  AddValue(app, names, "N", help, [&to, least, most](const std::string& value) {
    uint64_t count = 0;
    const auto [end, error] = std::from_chars(value.data(), value.data() + value.size(), count);
    if (error != std::errc() || end != value.data() + value.size() || count < least ||
        count > most) {
      Fail(ErrorKind::kUsage, "'{}' is not a whole number from {} to {}.", value, least, most);
    }
    to = count;
  });
}

// For a flag whose other values this build cannot honour.
void AddFixedChoice(CLI::App& app, const std::string& name, const std::vector<std::string>& values,
                    const std::string& help) {
  AddValue(app, name, "", help, [](const std::string&) {})->check(CLI::IsMember(values));
}

void AddQuiet(CLI::App& app) {
  app.add_flag_callback(
      "-q,--quiet", [] { SetQuiet(true); }, "Only warnings and errors on standard error");
}

double ParseRate(std::string_view text) {
  const uint64_t rate = ParseSize(text.ends_with("/s") ? text.substr(0, text.size() - 2) : text);
  if (rate < 1'000'000) Fail(ErrorKind::kUsage, "'{}' is less than 1M bytes a second.", text);
  return static_cast<double>(rate);
}

// Calls `add` for each time that the flag is given.
CLI::Option* AddEach(CLI::App& app, const std::string& name, const std::string& type,
                     const std::string& help, const std::function<void(const std::string&)>& add) {
  const auto parse = [=](const std::vector<std::string>& values) {
    try {
      for (const std::string& value : values) add(value);
    } catch (const Error& error) {
      throw CLI::ValidationError(name, error.what());
    }
  };
  return app.add_option_function<std::vector<std::string>>(name, parse, help)
      ->type_name(type)
      ->allow_extra_args(false);
}

// For every command that opens a model's weights.
void AddFileFlags(CLI::App& app, EngineOptions& options) {
  options.warn = Warn;
  options.state_dir = DefaultStateDir();
  AddValue(app, "--state-dir", "DIR", "Where derived files go (default: ~/.cache/sluice)",
           [&options](const std::string& folder) { options.state_dir = folder; });
  AddCount(app, "--threads", options.threads, 1, 1024, "Compute threads (default: one a core)");
  app.add_flag("--allow-holes", options.checkpoint.allow_holes,
               "Take holes in a shard for zeros, not for an unfinished download");
  AddEach(app, "--simulate-drive", "DIR:RATE", "Treat a folder as a drive of that speed",
          [&options](const std::string& value) {
            static SimulatedDrives drives;
            const size_t colon = value.rfind(':');
            if (colon == std::string::npos) Fail(ErrorKind::kUsage, "write it like /mnt/a:400M.");
            const std::string folder = value.substr(0, colon);
            const double rate = ParseRate(value.substr(colon + 1));
            CheckFolderOrParent(Resolved(folder));
            drives.Add(folder, rate);
            options.storage = &drives;
          });
  AddQuiet(app);
}

// Those that decide whether the spine streams.
void AddSpineFlags(CLI::App& app, EngineOptions& options) {
  AddSize(app, "--memory", options.memory_bytes, "The whole budget (default: what is available)");
  static const std::map<std::string, DeviceChoice> kDevices = {
      {"auto", DeviceChoice::kAuto}, {"cpu", DeviceChoice::kCpu}, {"cuda", DeviceChoice::kCuda}};
  AddValue(app, "--device", "", "Where to compute; auto takes a GPU that works",
           [&options](const std::string& name) { options.device = kDevices.at(name); })
      ->check(CLI::IsMember({"auto", "cpu", "cuda"}));
  AddSize(app, "--gpu-memory", options.gpu_memory_bytes,
          "The GPU's budget (default: what is free)");
  AddSize(app, "--spine-cache", options.store.spine_cache_bytes,
          "Cap on the spine in the host's memory; 0 streams all that a GPU does not hold");
  static const std::map<std::string, Packing> kPackings = {
      {"auto", Packing::kAuto}, {"memory", Packing::kMemory}, {"off", Packing::kOff}};
  AddValue(app, "--pack", "", "Pack the spine without loss; auto also keeps it on disk",
           [&options](const std::string& name) { options.store.packing = kPackings.at(name); })
      ->check(CLI::IsMember({"auto", "memory", "off"}));
}

void AddEngineFlags(CLI::App& app, EngineOptions& options) {
  AddSpineFlags(app, options);
  AddSize(app, "--expert-cache", options.store.expert_cache_bytes,
          "Cap on cached experts, a GPU's included; 0 keeps none between passes");
  app.add_flag("--preload", options.preload_experts, "Fill the expert cache while loading");
  app.add_flag_callback(
      "--no-prefetch", [&options] { options.store.prefetch = false; },
      "Read no expert before its router has run");
  AddCount(app, "--pass-rows", options.pass_rows, 1, UINT32_MAX,
           "Most prompt tokens in one sweep (default: as many as fit)");
  AddValue(app, "--isa", "", "Instruction set of the kernels", [&options](const std::string& name) {
    options.isa.reset();
    for (const Isa isa : {Isa::kAvx2, Isa::kAvx512}) {
      if (name == IsaName(isa)) options.isa = isa;
    }
  })->check(CLI::IsMember({"auto", "avx2", "avx512"}));
  AddFixedChoice(app, "--spine", {"exact"}, "How the spine's weights are held");
  app.add_flag("--strict", options.strict,
               "The CPU's bits on any device; a GPU's prompts are slower");
  AddFileFlags(app, options);
}

void AddGenerationFlags(CLI::App& app, GenerationArgs& args) {
  args.sampling.seed = std::random_device()();
  AddCount(app, "-n,--max-tokens", args.max_tokens, 1, UINT32_MAX,
           "Most tokens to generate (default: until the model stops)");
  app.add_option("--temperature", args.sampling.temperature, "0 is greedy")->capture_default_str();
  app.add_option("--top-p", args.sampling.top_p, "Draw from the likeliest tokens up to this mass")
      ->capture_default_str();
  AddCount(app, "--seed", args.sampling.seed, 0, UINT64_MAX, "For sampling (default: random)");
  app.add_flag("--ignore-eos", args.ignore_eos, "Go on past the end token");
  AddValue(app, "--effort", "none|low|high|max", "How much the model thinks (default: max)",
           [&args](const std::string& name) {
             const std::optional<Effort> effort = ParseEffort(name);
             if (!effort) Fail(ErrorKind::kUsage, "'{}' is not none, low, high or max.", name);
             args.effort = *effort;
           });
  AddText(app, "--system", "TEXT", args.system, "A system message");
  AddFixedChoice(app, "--draft", {"auto", "off"}, "Where drafts come from");
}

void AddModel(CLI::App& app, std::string& model) {
  app.add_option("MODEL", model, "The folder of a checkpoint, or several: A:B")->required();
}

void AddPrompt(CLI::App& app, PromptArgs& args) {
  AddText(app, "PROMPT", "TEXT", args.text, "By default standard input");
  AddText(app, "--prompt-file", "FILE", args.file, "The prompt, in UTF-8 or UTF-16")
      ->excludes("PROMPT");
}

void AddJson(CLI::App& app, bool& json) {
  app.add_flag("--json", json, "One JSON object on standard output");
}

CLI::App* AddRun(CLI::App& parent, RunArgs& args) {
  CLI::App& app = *parent.add_subcommand("run", "Answer one prompt");
  AddModel(app, args.model);
  AddPrompt(app, args.prompt);
  AddText(app, "--ids", "1,2,3", args.prompt.ids, "The prompt as token ids; needs no tokenizer")
      ->excludes("PROMPT", "--prompt-file");
  app.add_flag("--raw", args.prompt.raw, "Continue the text, without the chat format");
  AddGenerationFlags(app, args.generation);
  app.get_option("--system")->excludes("--raw", "--ids");
  AddEngineFlags(app, args.engine);
  AddText(app, "--dump-logits", "F.npy", args.dump_logits, "Write every position's logits");
  AddText(app, "--dump-routes", "FILE", args.dump_routes, "Write every position's experts");
  AddText(app, "--force-routes", "FILE", args.force_routes, "Use these experts, over and over");
  AddJson(app, args.json);
  return &app;
}

CLI::App* AddChat(CLI::App& parent, ChatArgs& args) {
  CLI::App& app = *parent.add_subcommand("chat", "Hold a conversation in the terminal");
  AddModel(app, args.model);
  AddGenerationFlags(app, args.generation);
  AddEngineFlags(app, args.engine);
  return &app;
}

CLI::App* AddTokenize(CLI::App& parent, TokenizeArgs& args) {
  CLI::App& app = *parent.add_subcommand("tokenize", "Turn text or chat requests into token ids");
  AddModel(app, args.model);
  AddPrompt(app, args.prompt);
  args.prompt.raw = true;
  app.add_flag("--jsonl", args.jsonl,
               R"(For each input line {"text"} or {"request"}, a line {"ids"})")
      ->excludes("PROMPT", "--prompt-file");
  app.add_flag("--special", args.special, "Read the names of special tokens as those tokens");
  return &app;
}

CLI::App* AddSynth(CLI::App& parent, SynthArgs& args) {
  CLI::App& app = *parent.add_subcommand("synth", "Write a stand-in checkpoint");
  app.add_option("KIND", args.kind, "slab: 4 random layers, 9.3 GB. hollow: all of K3, as holes")
      ->required()
      ->check(CLI::IsMember({"slab", "hollow"}));
  app.add_option("DIR", args.folder, "A new or empty folder")->required();
  app.add_option("--from", args.metadata_from,
                 "Copy the real config, index and tokenizer from here")
      ->type_name("DIR");
  AddCount(app, "--seed", args.seed, 0, UINT64_MAX, "For the slab's weights (default: 0)");
  AddJson(app, args.json);
  AddQuiet(app);
  return &app;
}

CLI::App* AddPlace(CLI::App& parent, PlaceArgs& args) {
  CLI::App& app = *parent.add_subcommand("place", "Put shares of a model on further drives");
  AddModel(app, args.model);
  app.add_option("DIR[:SIZE]", args.folders,
                 "A folder on each further drive, and the most that its share may take");
  app.add_flag("--remove", args.remove, "Remove the shares in these folders, or all");
  AddSpineFlags(app, args.engine);
  AddFileFlags(app, args.engine);
  AddJson(app, args.json);
  return &app;
}

CLI::App* AddVerify(CLI::App& parent, VerifyArgs& args) {
  CLI::App& app = *parent.add_subcommand("verify", "Check a model's files, and repair its shares");
  AddModel(app, args.model);
  app.add_flag("--accept-changes", args.accept_changes,
               "Files were replaced on purpose: record their checksums anew");
  AddFileFlags(app, args.engine);
  AddJson(app, args.json);
  return &app;
}

void AddRig(CLI::App& app, BenchArgs& args) {
  RigOptions& rig = args.rig;
  AddEach(app, "--rig", "RATE[:ROOM],...",
          "In place of a model: K3's full size on simulated drives",
          [&rig](const std::string& value) {
            const size_t colon = value.find(':');
            rig.drives.push_back({ParseRate(value.substr(0, colon))});
            if (colon != std::string::npos)
              rig.drives.back().room_bytes = ParseSize(value.substr(colon + 1));
          })
      ->delimiter(',')
      ->excludes("MODEL");
  AddCount(app, "--layers", rig.layers, 2, 93, "Of the rig (default: 93)");
  AddCount(app, "--homes", rig.homes, 1, 64, "Drives that the rig's shards are split over");
  app.add_flag("--own-routes", args.own_routes,
               "Route by the rig's random weights, which prefetch can follow");
  AddCount(app, "--warm", args.warm_tokens, 0, 1 << 16,
           "Begin with the cache that so many tokens leave (default: 0)");
  app.get_option("--warm")->excludes("--own-routes");
  for (const char* name : {"--layers", "--homes", "--own-routes", "--warm"})
    app.get_option(name)->needs("--rig");
}

CLI::App* AddBench(CLI::App& parent, BenchArgs& args) {
  CLI::App& app = *parent.add_subcommand("bench", "Measure the machine, and a model against it");
  AddText(app, "MODEL", "TEXT", args.model, "The folder of a checkpoint");
  app.add_option("--only", args.parts, "Which benchmarks to run (default: all but spine)")
      ->delimiter(',')
      ->allow_extra_args(false)
      ->check(CLI::IsMember({"decode", "prompt", "disk", "spine"}));
  AddCount(app, "--prompt-tokens", args.prompt_tokens, 1, 1 << 24, "Default: 512");
  AddCount(app, "-n,--max-tokens", args.decode_tokens, 1, 1 << 24,
           "Tokens to decode (default: 16)");
  AddRig(app, args);
  AddEngineFlags(app, args.engine);
  AddJson(app, args.json);
  return &app;
}

int Main(int argc, char** argv) {
  CLI::App app("Runs Kimi K3 exactly, streamed from disk.", "sluice");
  app.set_version_flag("--version", "sluice " SLUICE_VERSION);
  app.require_subcommand(0, 1);
  RunArgs run;
  ChatArgs chat;
  TokenizeArgs tokenize;
  SynthArgs synth;
  PlaceArgs place;
  VerifyArgs verify;
  BenchArgs bench;
  const std::pair<CLI::App*, std::function<int()>> commands[] = {
      {AddRun(app, run), [&] { return RunCommand(run); }},
      {AddChat(app, chat), [&] { return ChatCommand(chat); }},
      {AddTokenize(app, tokenize), [&] { return TokenizeCommand(tokenize); }},
      {AddPlace(app, place), [&] { return PlaceCommand(place); }},
      {AddVerify(app, verify), [&] { return VerifyCommand(verify); }},
      {AddSynth(app, synth), [&] { return SynthCommand(synth); }},
      {AddBench(app, bench), [&] { return BenchCommand(bench); }},
  };
  try {
    app.parse(argc, argv);
  } catch (const CLI::Success& help) {
    return app.exit(help);
  } catch (const CLI::ParseError& error) {
    Fail(ErrorKind::kUsage, "{}\nSee --help.", error.what());
  }
  CheckSampling(run.generation.sampling);
  CheckSampling(chat.generation.sampling);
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
    ReportError("the system has no more memory to give. Lower --memory.");
  } catch (const std::exception& error) {
    ReportError(error.what());
  }
  return kExitFailed;
}
