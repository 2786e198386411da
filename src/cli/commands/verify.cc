// `sluice verify`: runs Verify, and prints what it found.
#include "tools/maintenance/verify.h"

#include <algorithm>

#include <nlohmann/json.hpp>

#include "cli/commands/commands.h"
#include "cli/shared/console.h"
#include "cli/shared/interrupt.h"
#include "cli/shared/report.h"

namespace sluice::cli {
namespace {

struct VerdictText {
  Verdict verdict;
  std::string_view name;
  std::string_view meaning;
};

constexpr VerdictText kVerdicts[] = {
    {Verdict::kPublished, "published", "have the publisher's hash"},
    {Verdict::kUnchanged, "unchanged",
     "are as when their checksums were recorded; there is no publisher's hash to compare with"},
    {Verdict::kRecorded, "recorded",
     "have nothing to compare with: no download left their hash. They count as they are now, so "
     "that later damage will show"},
    {Verdict::kDamaged, "damaged", "are damaged"},
};

std::string DescribeFindings(const VerifyReport& report) {
  std::string text;
  for (const auto& [findings, kind] :
       {std::pair(&report.originals, "shards"), std::pair(&report.small_files, "small files")}) {
    for (const auto& [verdict, name, meaning] : kVerdicts) {
      const auto count = std::ranges::count(*findings, verdict, &Finding::verdict);
      if (count > 0)
        text += fmt::format("{} of {} {} {}.\n", count, findings->size(), kind, meaning);
    }
  }
  if (report.packed_spine_removed)
    text += "The packed spine was damaged; the next start writes it anew.\n";
  for (const VerifyReport::Share& share : report.shares) {
    text += fmt::format("The share in {} {}.\n", share.folder.string(),
                        !share.fault.empty()  ? "is not whole"
                        : share.repaired == 0 ? "is good"
                                              : fmt::format("is repaired: {} of {} files",
                                                            share.repaired, share.files));
  }
  return text;
}

nlohmann::ordered_json FilesJson(std::span<const Finding> findings) {
  nlohmann::ordered_json json = nlohmann::ordered_json::array();
  for (const auto& [path, verdict, fault] : findings) {
    json.push_back({{"path", path.string()},
                    {"verdict", std::ranges::find(kVerdicts, verdict, &VerdictText::verdict)->name},
                    {"fault", fault}});
  }
  return json;
}

nlohmann::ordered_json FindingsJson(const VerifyReport& report) {
  nlohmann::ordered_json json = {{"ok", report.sound()},
                                 {"originals", FilesJson(report.originals)},
                                 {"small_files", FilesJson(report.small_files)},
                                 {"shares", nlohmann::ordered_json::array()},
                                 {"packed_spine_removed", report.packed_spine_removed},
                                 {"state_fault", report.state_fault}};
  for (const auto& [folder, files, repaired, fault] : report.shares) {
    json["shares"].push_back(
        {{"path", folder.string()}, {"files", files}, {"repaired", repaired}, {"fault", fault}});
  }
  return json;
}

}  // namespace

int VerifyCommand(const VerifyArgs& args) {
  const InterruptScope interrupt_scope;
  ProgressMeter meter;
  const auto report = Verify(args.model, args.accept_changes, {args.engine, meter.Follow()});
  if (!report) return kExitInterrupted;
  args.json ? PrintJson(FindingsJson(*report)) : Print(DescribeFindings(*report));
  for (const std::vector<Finding>* findings : {&report->originals, &report->small_files}) {
    for (const Finding& finding : *findings) {
      if (!finding.fault.empty()) ReportError(finding.fault);
    }
  }
  if (!report->state_fault.empty()) {
    ReportError(fmt::format(
        "the files were checked, but their checksums are not recorded: {} Make room, or pass "
        "another --state-dir.",
        report->state_fault));
  }
  for (const VerifyReport::Share& share : report->shares) {
    if (!share.fault.empty())
      ReportError(fmt::format("the share in {}: {}", share.folder.string(), share.fault));
  }
  return report->sound() ? kExitDone : kExitFailed;
}

}  // namespace sluice::cli
