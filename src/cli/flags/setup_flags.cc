#include "cli/flags/setup_flags.h"

#include <cmath>

#include "base/error.h"
#include "base/units.h"
#include "cli/flags/shared_flags.h"

namespace sluice::cli {

namespace {

SpotRange ParseSpots(const std::string& text) {
  const size_t dash = text.find('-', 1);
  const auto spot = [](const std::string& percent) {
    return static_cast<uint32_t>(std::lround(ParseNumber(percent, 0, 100) * kSpots / 100));
  };
  const SpotRange range = dash == text.npos
                              ? SpotRange{0, 0}
                              : SpotRange{spot(text.substr(0, dash)), spot(text.substr(dash + 1))};
  if (range.begin >= range.end)
    Fail(ErrorKind::kUsage, "'{}' is not a range of per cent. Write it like 0-50.", text);
  return range;
}

}  // namespace

void AddPullFlags(CLI::App& app, PullArgs& args) {
  hub::PullOptions& pull = args.pull;
  app.add_option("REPO", pull.repository, "Such as moonshotai/Kimi-K3")->required();
  app.add_option("DIR", args.folders, "With several, the shards are spread by their room")
      ->required();
  AddText(app, "--revision", "NAME", pull.revision, "A branch, tag or commit (default: main)");
  AddText(app, "--drafter", "REPO", pull.drafter,
          "Also this one, into DIR/dspark; for K3, Inferact/Kimi-K3-DSpark");
  app.add_flag("--on-demand", pull.on_demand, "Only the spine; experts come when they are needed");
  AddSize(app, "--keep", pull.keep_bytes, "Most that is kept of those (default: half the room)");
  app.get_option("--keep")->needs("--on-demand");
  AddValue(app, "--experts", "FROM-TO",
           "Only these per cent of the experts, for one of several machines",
           [&pull](const std::string& value) {
             pull.experts = ParseSpots(value);
             pull.on_demand = true;
           });
  AddCount(app, "--connections", pull.connections, 1, 64, "At once (default: 8)");
  AddCount(app, "--retries", pull.retries, 0, 100000,
           "Failures in a row before it gives up (default: 12)");
  pull.state_dir = DefaultStateDir();
  AddValue(app, "--state-dir", "DIR", "Where checksums are recorded (default: ~/.cache/sluice)",
           [&pull](const std::string& folder) { pull.state_dir = folder; });
  AddQuiet(app);
  app.footer("It reads HF_TOKEN, HF_ENDPOINT and https_proxy. Run again, it resumes.");
}

void AddDoctorFlags(CLI::App& app, DoctorArgs& args) {
  AddText(app, "MODEL", "TEXT", args.model, "Also check this one, and its drives");
  AddEach(app, "--drive", "DIR", "Also measure this folder's drive; may repeat",
          [&args](const std::string& folder) { args.folders.push_back(folder); });
  app.add_flag("--self-test", args.self_test, "Run five tokens; Kimi K3 has a published result")
      ->needs("MODEL");
  AddBudgetFlags(app, args.engine);
  AddFileFlags(app, args.engine);
}

}  // namespace sluice::cli
