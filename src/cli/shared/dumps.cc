#include "cli/shared/dumps.h"

#include <fcntl.h>

#include <algorithm>

#include "base/environment.h"
#include "cli/shared/overwrite.h"
#include "cli/shared/report.h"

namespace sluice::cli {
namespace {

constexpr std::string_view kNpySignature = "\x93NUMPY";
constexpr std::string_view kRoutesSignature = R"({"model":")";

// The default is /var/tmp, because /tmp is often in memory and logits may take gigabytes.
std::filesystem::path ScratchFolder() {
  const std::string named = Variable("TMPDIR");
  return named.empty() ? "/var/tmp" : named;
}

void CheckDumps(const RunArgs& args) {
  if (args.dump_routes)
    CheckOutput("--dump-routes", *args.dump_routes, kRoutesSignature, args.model, args.engine);
  if (!args.dump_logits || IsSameOutput(*args.dump_logits, "/dev/null")) return;
  CheckOutput("--dump-logits", *args.dump_logits, kNpySignature, args.model, args.engine);
  if (args.dump_routes && IsSameOutput(*args.dump_logits, *args.dump_routes)) {
    Fail(ErrorKind::kUsage,
         "--dump-logits {} and --dump-routes {} would overwrite each other. Name two files.",
         *args.dump_logits, *args.dump_routes);
  }
  if (IsOpenOn(STDOUT_FILENO, *args.dump_logits)) {
    Fail(ErrorKind::kUsage,
         "--dump-logits {} is standard output, where the answer would spoil the array. Name "
         "another file.",
         *args.dump_logits);
  }
}

}  // namespace

DumpFile::DumpFile(const std::filesystem::path& path) : path_(path) {
  std::error_code ignored;
  const std::filesystem::file_status status = std::filesystem::status(path, ignored);
  const std::optional<int> inherited = InheritedWriter(path);
  if (!inherited && (is_regular_file(status) || !exists(status))) {
    replacement_.emplace(path);
    return;
  }
  if (is_block_file(status) || is_directory(status))
    Fail(ErrorKind::kIo, "cannot write {}: it is a folder or a drive. Name a file.", path.string());
  if (IsSameOutput(path, "/dev/null")) return;
  held_.emplace(ScratchFolder());
  stream_ = Descriptor(inherited ? fcntl(*inherited, F_DUPFD_CLOEXEC, 0)
                                 : open(path.c_str(), O_WRONLY | O_CLOEXEC));
  if (!stream_.is_open()) FailToWrite(path.native(), errno);
}

void DumpFile::Write(uint64_t offset, std::string_view bytes) {
  if (replacement_) replacement_->Write(offset, bytes);
  if (held_) held_->Write(offset, bytes);
  size_ = std::max<uint64_t>(size_, offset + bytes.size());
}

void DumpFile::Commit() {
  if (replacement_) replacement_->Commit();
  if (!held_) return;
  constexpr uint64_t kCopyBytes = 1 << 18;
  lseek(stream_.get(), 0, SEEK_END);  // A log may be open at its beginning. A pipe ignores this.
  for (uint64_t at = 0; at < size_; at += kCopyBytes) {
    const std::string bytes = held_->Read({at, std::min(kCopyBytes, size_ - at)});
    if (!stream_.WriteAll(bytes)) FailToWrite(path_.native(), errno);
  }
}

NpyWriter::NpyWriter(const std::filesystem::path& path, size_t cols) : file_(path), cols_(cols) {
  file_.Append(Header());
}

// The header always has 128 bytes, so that it can be written again once the rows are counted.
std::string NpyWriter::Header() const {
  using namespace std::string_view_literals;
  return fmt::format(
      "{}{}{:<117}\n", kNpySignature, "\x01\x00\x76\x00"sv,  // Version 1.0; 118 bytes follow.
      fmt::format("{{'descr': '<f4', 'fortran_order': False, 'shape': ({}, {}), }}", rows_, cols_));
}

void NpyWriter::Append(std::span<const float> row) {
  SLUICE_CHECK(row.size() == cols_);
  file_.Append({reinterpret_cast<const char*>(row.data()), row.size_bytes()});
  ++rows_;
}

void NpyWriter::Commit() {
  file_.Write(0, Header());
  file_.Commit();
}

Dumps::Dumps(const RunArgs& args, Engine& engine, Request& request) {
  CheckDumps(args);
  if (args.dump_logits) {
    logits_.emplace(*args.dump_logits, engine.model().vocabulary);
    request.on_logits = [this](size_t, std::span<const float> row) { logits_->Append(row); };
  }
  if (args.dump_routes) {
    const RouteShape shape = engine.runner().route_shape();
    routes_.emplace(*args.dump_routes);
    routes_->Append(RouteHeaderLine(shape, ModelName(engine.checkpoint())));
    request.on_routes = [this, shape, &request](size_t position, auto experts) {
      routes_->Append(RouteLine(shape, position, position < request.prompt.size(), experts));
    };
  }
}

void Dumps::Commit() {
  if (logits_) logits_->Commit();
  if (routes_) routes_->Commit();
}

}  // namespace sluice::cli
