#pragma once

#include <filesystem>
#include <string>
#include <string_view>

#include <gtest/gtest.h>

namespace sluice::test {

// $SLUICE_DATA_DIR, or tests/data.
std::filesystem::path DataDir();
inline std::filesystem::path Tiny() { return DataDir() / "k3-tiny"; }
// Moonshot's files and the cases made from them: $SLUICE_REFERENCE_DIR, or ../shared.
std::filesystem::path ReferenceDir();

std::string ReadFile(const std::filesystem::path& path);
void WriteFile(const std::filesystem::path& path, std::string_view contents);
std::string TinyConfigJson();

// A new folder, removed with all that it holds.
class TempDir {
 public:
  TempDir();
  ~TempDir();
  TempDir(const TempDir&) = delete;
  TempDir& operator=(const TempDir&) = delete;

  const std::filesystem::path& path() const { return path_; }

 private:
  std::filesystem::path path_;
};

bool HaveReference();
bool ReferenceIsRequired();

}  // namespace sluice::test

// Ends the test where the reference folder is missing: as a skip, or in CI as a failure.
#define SLUICE_NEED_REFERENCE()                                                             \
  if (!::sluice::test::HaveReference()) {                                                   \
    ASSERT_FALSE(::sluice::test::ReferenceIsRequired()) << "CI needs the reference folder"; \
    GTEST_SKIP() << "no reference folder at " << ::sluice::test::ReferenceDir();            \
  }
