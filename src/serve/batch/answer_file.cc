#include "serve/batch/answer_file.h"

#include <optional>

#include "base/error.h"

namespace sluice::batch {
namespace {

struct OutputLine {
  std::optional<Result> result;
  bool blank = true;
  bool has_line_end = false;
  // The line is what a crash leaves of one of Sluice's lines, which are ASCII. A loss of power may
  // leave zeros in place of any part of it.
  bool cut_short = false;
};

OutputLine ScanLine(const LineLog::Pieces& pieces, uint64_t room_bytes) {
  OutputLine line;
  bool has_zero = false, could_be_ours = true;
  size_t at = 0;
  const LineLog::Pieces scanning = [&] {
    const std::string_view piece = pieces();
    line.blank &= piece.find_first_not_of(" \t\r\n") == std::string_view::npos;
    line.has_line_end |= piece.ends_with('\n');
    for (const char c : piece) {
      const bool fits =
          at < kResultStart.size() ? c == kResultStart[at] : c == '\n' || (c >= ' ' && c <= '~');
      ++at;
      has_zero |= c == '\0';
      could_be_ours &= fits || c == '\0';
    }
    return piece;
  };
  line.result = ReadResult(scanning, room_bytes);
  while ((line.result || line.blank || could_be_ours) && !scanning().empty()) {
  }
  if (has_zero) line.result.reset();  // The parser takes a zero for the end of the text.
  line.cut_short = !line.result && could_be_ours && (has_zero || !line.has_line_end);
  return line;
}

}  // namespace

void AnswerFile::Read(uint64_t room_bytes,
                      const std::function<void(const Result&, size_t)>& visit) {
  size_t number = 0, cut_number = 0;
  log_.Read([&](const LineLog::Pieces& pieces) {
    ++number;
    OutputLine line;
    try {
      line = ScanLine(pieces, room_bytes);
    } catch (const Error& error) {
      if (error.kind() != ErrorKind::kMemory) throw;
      Fail(ErrorKind::kMemory, "{}, line {}: {}. If this is the right file, raise --memory.",
           path().string(), number, error.what());
    }
    ragged_ |= !line.has_line_end;
    if (line.blank) return;
    if (cut_number != 0 || (!line.result && !line.cut_short)) {
      Fail(ErrorKind::kInput,
           "{}, line {} is not a batch's result, so nothing is added to that file. Name a new one.",
           path().string(), cut_number != 0 ? cut_number : number);
    }
    if (line.result) {
      has_errors_ |= !line.result->answered;
      visit(*line.result, number);
    } else {
      cut_number = number;
      ragged_ = true;
    }
  });
}

void AnswerFile::RemoveStale(uint64_t room_bytes,
                             const std::function<bool(const Result&)>& is_stale) {
  const auto keep = [&](const LineLog::Pieces& pieces) {
    const OutputLine line = ScanLine(pieces, room_bytes);
    return line.result ? line.result->answered || !is_stale(*line.result) : !line.cut_short;
  };
  bool changes = ragged_;
  if (!changes && has_errors_)
    log_.Read([&](const LineLog::Pieces& pieces) { changes |= !keep(pieces); });
  if (changes) log_.Filter(keep);
}

}  // namespace sluice::batch
