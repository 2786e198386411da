// Writes the files of --dump-logits and --dump-routes. Failures to write throw kIo.
#pragma once

#include <cstddef>
#include <cstdint>
#include <filesystem>
#include <optional>
#include <span>
#include <string>
#include <string_view>

#include "cli/commands/commands.h"
#include "engine/request.h"
#include "os/output_file.h"

namespace sluice::cli {

// Where one dump goes. A file is replaced at Commit, so a run that fails leaves it as it was. A
// log, a pipe or a terminal gets the whole dump at Commit, after whatever it has by then.
class DumpFile {
 public:
  explicit DumpFile(const std::filesystem::path& path);

  void Write(uint64_t offset, std::string_view bytes);
  void Append(std::string_view bytes) { Write(size_, bytes); }
  void Commit();

 private:
  std::filesystem::path path_;
  uint64_t size_ = 0;
  // A regular file has `replacement_`, /dev/null has nothing, and all else has the other two.
  std::optional<ReplacementFile> replacement_;
  std::optional<ScratchFile> held_;  // What `stream_` will get at Commit.
  Descriptor stream_;                // The log, pipe or terminal.
};

// Writes a float32 matrix in NumPy's format, a row at a time.
class NpyWriter {
 public:
  NpyWriter(const std::filesystem::path& path, size_t cols);

  void Append(std::span<const float> row);
  void Commit();

 private:
  std::string Header() const;

  DumpFile file_;
  size_t rows_ = 0;
  size_t cols_;
};

// The dumps that `args` ask for. They set the callbacks of `request`, so they must outlive its run.
class Dumps {
 public:
  // Construct it once all inputs are open. Throws kUsage if a dump would overwrite one of them, a
  // file of the model, or the other dump.
  Dumps(const RunArgs& args, Engine& engine, Request& request);

  void Commit();

 private:
  std::optional<NpyWriter> logits_;
  std::optional<DumpFile> routes_;
};

}  // namespace sluice::cli
