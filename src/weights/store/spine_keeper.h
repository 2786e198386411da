// Manages the packed spine's file: opens it or has it written, and removes one that fails.
#pragma once

#include <memory>

#include "weights/store/spine.h"

namespace sluice {

// Any failure of the file is only a warning. The constructor's arguments must outlive the keeper.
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

  // Gives the spine the file, if there is a good one. `shared` says that shares hold parts of it,
  // in which case its own drive's speed does not matter.
  void Open(bool shared);

  // Does a short step of writing the file, if it needs writing.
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
