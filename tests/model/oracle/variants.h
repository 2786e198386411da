#pragma once

#include <ostream>
#include <string>
#include <vector>

namespace sluice::test {

struct Variant {
  std::string name;  // Fit for the name of a test.
  std::string config_json;
};

inline void PrintTo(const Variant& variant, std::ostream* out) { *out << variant.name; }

// Small configs for WriteRandomCheckpoint. Between them they have every optional part both ways,
// constants unlike K3's, and sizes that fill no vector register. Each has over 100 ids.
std::vector<Variant> ConfigVariants();

}  // namespace sluice::test
