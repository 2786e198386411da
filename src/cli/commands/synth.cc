// `sluice synth`: writes the slab or the hollow checkpoint.
#include "tools/synth/synth.h"

#include <nlohmann/json.hpp>

#include "cli/commands/commands.h"
#include "cli/shared/console.h"
#include "cli/shared/interrupt.h"
#include "cli/shared/report.h"
#include "os/system.h"

namespace sluice::cli {

int SynthCommand(const SynthArgs& args) {
  const bool slab = args.kind == "slab";
  const InterruptScope interrupt_scope;
  ProgressMeter meter;
  const SynthOptions options = {
      .seed = args.seed,
      .threads = UsableCores(),
      .metadata_from = args.metadata_from,
      .progress = [&](uint64_t done, uint64_t total) {
        meter.Update("Writing", static_cast<double>(done) / static_cast<double>(total));
        return !InterruptScope::interrupted();
      }};
  if (!(slab ? WriteSlab(args.folder, options) : WriteHollow(args.folder, options))) {
    return kExitInterrupted;
  }
  Note(fmt::format("Wrote the {} stand-in to {}.", args.kind, args.folder));
  if (args.json) PrintJson({{"kind", args.kind}, {"path", args.folder}});
  return kExitDone;
}

}  // namespace sluice::cli
