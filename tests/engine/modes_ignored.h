#pragma once

namespace sluice::test {

// While it lives, this process's chmod succeeds but leaves files open to all users, as on exFAT.
// It works only on Linux.
class ModesIgnored {
 public:
  ModesIgnored();
  ~ModesIgnored();
  ModesIgnored(const ModesIgnored&) = delete;
  ModesIgnored& operator=(const ModesIgnored&) = delete;
};

}  // namespace sluice::test
