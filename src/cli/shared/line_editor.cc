#include "cli/shared/line_editor.h"

#include <histedit.h>
#include <poll.h>
#include <unistd.h>

#include <clocale>
#include <cstdio>

#include "base/utf8.h"

namespace sluice::cli {
namespace {

constexpr int kHistoryLines = 500;

char* CurrentPrompt(EditLine* editor) {
  void* prompt = nullptr;
  el_get(editor, EL_CLIENTDATA, &prompt);
  return *static_cast<char**>(prompt);
}

}  // namespace

LineEditor::LineEditor() {
  if (isatty(STDIN_FILENO) == 0 || isatty(STDERR_FILENO) == 0) return;
  // libedit drops what its locale cannot read, and a container's locale is often plain ASCII.
  std::setlocale(LC_CTYPE, "");
  if (MB_CUR_MAX == 1) std::setlocale(LC_CTYPE, "C.UTF-8");
  editor_ = el_init("sluice", stdin, stderr, stderr);
  history_ = history_winit();
  HistEventW event;
  history_w(history_, &event, H_SETSIZE, kHistoryLines);
  el_wset(editor_, EL_HIST, history_w, history_);
  el_set(editor_, EL_EDITOR, "emacs");
  el_set(editor_, EL_CLIENTDATA, &prompt_);
  el_set(editor_, EL_PROMPT, CurrentPrompt);
  el_set(editor_, EL_BIND, "^I", "ed-insert", nullptr);
}

LineEditor::~LineEditor() {
  if (editor_ == nullptr) return;
  el_end(editor_);
  history_wend(history_);
}

std::optional<std::string> LineEditor::Read(const char* prompt, const SizeCheck& check) {
  if (editor_ == nullptr) return piped_.Next(check);
  prompt_ = prompt;
  int count = 0;
  const wchar_t* typed = el_wgets(editor_, &count);
  if (typed == nullptr) return std::nullopt;
  HistEventW event;
  if (count > 1) history_w(history_, &event, H_ENTER, typed);
  std::string line;
  for (const wchar_t c : std::wstring_view(typed)) AppendUtf8(static_cast<char32_t>(c), line);
  if (line.ends_with('\n')) line.pop_back();
  return line;
}

bool LineEditor::MoreIsWaiting() const {
  pollfd input = {STDIN_FILENO, POLLIN, 0};
  return interactive() && poll(&input, 1, /*timeout=*/20) > 0;
}

}  // namespace sluice::cli
