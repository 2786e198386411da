#include "backend/cuda/traced_work.h"

#include <string>

#include "backend/cuda/status.h"
#include "base/trace.h"

namespace sluice::cuda {
namespace {

using Stamp = std::shared_ptr<CUevent_st>;

// A failure shows when the stamp is read, or in the back end's next call.
Stamp StampIn(cudaStream_t stream) {
  cudaEvent_t event = nullptr;
  cudaEventCreate(&event);
  cudaEventRecord(event, stream);
  return {event, cudaEventDestroy};
}

double SecondsBetween(const Stamp& from, const Stamp& to) {
  float milliseconds = 0;
  Check(cudaEventSynchronize(to.get()), "timing its work");
  Check(cudaEventElapsedTime(&milliseconds, from.get(), to.get()), "timing its work");
  return milliseconds / 1e3;
}

}  // namespace

TracedWork::TracedWork(cudaStream_t stream, std::string_view track, std::string_view name,
                       uint64_t bytes)
    : stream_(stream), track_(track), name_(name), bytes_(bytes) {
  if (trace::Recording()) begin_ = StampIn(stream);
}

TracedWork::~TracedWork() {
  if (!begin_) return;
  trace::AddLater(
      [track = track_, name = name_, bytes = bytes_, begin = begin_, end = StampIn(stream_)] {
        const double seconds = SecondsBetween(begin, end);
        // A stamp in an idle stream ties the card's clock to the host's.
        const double ago = SecondsBetween(end, StampIn(cudaStreamPerThread));
        const double ended = trace::Now() - ago;
        return trace::Event{std::string(track), std::string(name), ended - seconds, ended, bytes};
      });
}

}  // namespace sluice::cuda
