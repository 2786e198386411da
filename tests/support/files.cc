#include "support/files.h"

#include <cstdlib>
#include <fstream>
#include <sstream>

#include "base/error.h"

namespace sluice::test {

namespace fs = std::filesystem;

fs::path DataDir() {
  const char* chosen = std::getenv("SLUICE_DATA_DIR");
  return chosen != nullptr ? fs::path(chosen) : fs::path(SLUICE_SOURCE_DIR) / "tests" / "data";
}

fs::path ReferenceDir() {
  const char* chosen = std::getenv("SLUICE_REFERENCE_DIR");
  return chosen != nullptr ? fs::path(chosen) : fs::path(SLUICE_SOURCE_DIR) / ".." / "shared";
}

bool HaveReference() { return fs::exists(ReferenceDir() / "k3" / "tiktoken.model"); }

bool ReferenceIsRequired() { return std::getenv("SLUICE_REQUIRE_REFERENCE") != nullptr; }

std::string ReadFile(const fs::path& path) {
  std::ifstream in(path, std::ios::binary);
  if (!in) Fail(ErrorKind::kIo, "cannot read {}", path.string());
  std::ostringstream contents;
  contents << in.rdbuf();
  return contents.str();
}

void WriteFile(const fs::path& path, std::string_view contents) {
  std::ofstream out(path, std::ios::binary);
  if (!(out << contents).flush()) Fail(ErrorKind::kIo, "cannot write {}", path.string());
}

std::string TinyConfigJson() { return ReadFile(DataDir() / "k3-tiny" / "config.json"); }

TempDir::TempDir() {
  std::string pattern = (fs::temp_directory_path() / "sluice-test-XXXXXX").string();
  SLUICE_CHECK(mkdtemp(pattern.data()) != nullptr);
  path_ = pattern;
}

TempDir::~TempDir() {
  std::error_code ignored;
  fs::remove_all(path_, ignored);
}

}  // namespace sluice::test
