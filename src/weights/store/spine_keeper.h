#pragma once

#include <memory>

#include "weights/store/spine.h"

namespace sluice {

// Keeps the packed spine on disk: finds the file or has it written, and removes one that fails.
// None of its troubles is more than a warning. Its arguments must outlive it.
class SpineKeeper {
 public:
  SpineKeeper(Storage& storage, const StateDir& state, const Catalog& catalog,
              const Sources& shards, Spine& spine, const Warner& warn)
      : storage_(storage),
        state_(state),
        catalog_(catalog),
        shards_(shards),
        spine_(spine),
        warn_(warn) {}

  // Gives the spine the file, if there is a good one. `shared` says that it has shares.
  void Open(bool shared);

  // Does a short piece of the writing, if any is to be done.
  Spine::Progress Write();

 private:
  bool SlowerThanShards(const PackedSpine& file) const;
  void GiveUpWriting(const Error& error);

  Storage& storage_;
  const StateDir& state_;
  const Catalog& catalog_;
  const Sources& shards_;
  Spine& spine_;
  const Warner& warn_;
  bool should_write_ = true;
  std::unique_ptr<PackedSpineWriter> writer_;
};

}  // namespace sluice
