// Limits the time that side passes take from the longer passes that they interrupt or precede. Side
// passes have three classes by size, each with its own credit, so that a prompt of a thousand
// tokens cannot use up the time of short chats.
#pragma once

#include <array>
#include <cstddef>
#include <cstdint>
#include <optional>

namespace sluice {

// Shorter prompts go ahead of one that has more rows than this, if they have an eighth of its rows.
inline constexpr size_t kMaxSharedRows = 256;

// kShort has decode rows and short prompts. The rows of wide groups are at least kMedium.
enum class SideClass { kShort, kMedium, kLong };

inline constexpr std::array kSideClasses = {SideClass::kShort, SideClass::kMedium,
                                            SideClass::kLong};

// Returns the most prompt rows that a side pass of that class has.
size_t MaxPromptRows(SideClass side);

class SideCredit {
 public:
  bool HasCredit(SideClass side) const { return seconds_[Index(side)] > 0; }
  // A request that has just arrived may run up a small debt, so it need not wait for credit.
  bool MayBorrow(SideClass side) const;

  // Notes a step of a side pass of class `side`, or of a main pass. All smaller classes earn by it.
  // A short pass that `serves_young` requests pays half, since a short answer is soon over.
  void NoteStep(std::optional<SideClass> side, double seconds, bool serves_young = false);
  // Notes a decode pass of kShort.
  void NoteNarrowPass(double seconds) { narrow_pass_seconds_ = seconds; }
  // Notes a decode pass with a wide group, which narrow groups may share. They earn only by the
  // time that it took beyond a pass of their own, so they get none where rows cost nothing.
  void NoteWidePass(double seconds);
  // Credit that nobody wants is not saved up.
  void DropCredit(SideClass side);
  void DropDebts();

 private:
  static size_t Index(SideClass side) { return static_cast<size_t>(side); }

  std::array<double, kSideClasses.size()> seconds_ = {};
  double narrow_pass_seconds_ = 0;
};

}  // namespace sluice
