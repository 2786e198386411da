#include "engine/session.h"

namespace sluice {

Answer Session::Generate(const Request& request) {
  std::optional<Answer> answer;
  const Scheduler::Ticket ticket =
      scheduler_.Submit(request, [&](Answer given) { answer = std::move(given); });
  while (!answer) {
    scheduler_.Step(request.watcher);
    if (!answer && request.watcher.stop_requested()) Scheduler::Cancel(ticket);
  }
  if (answer->error && answer->tokens.empty()) throw Error(*answer->error);
  return std::move(*answer);
}

}  // namespace sluice
