#pragma once

#include <cstdint>
#include <ctime>
#include <memory>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "engine/generation/reply_group.h"
#include "serve/protocols/fault.h"

// What all dialects have in common: each reads a body into a Call.
namespace sluice::api {

// A prompt of ids that fills K3's context has half as many.
inline constexpr size_t kMaxBodyValues = 1 << 21;

// What a server offers.
struct ServedModel {
  const TextProcessor& processor;
  Defaults defaults;
  std::string model;
  size_t context = 0;  // The most positions of one text.
  std::time_t since = std::time(nullptr);
};

// What a request waits for.
struct Progress {
  std::string_view stage;  // "loading", "queued", "prompt" or "answer".
  double fraction_done = 0;
  std::optional<double> seconds_left;
};

// What one token, or the end of a reply, added to it. A stream may make its events long afterwards.
struct ReplyStep {
  size_t reply = 0;
  size_t tokens = 0;  // How many the reply had by then.
  bool last = false;
  std::vector<OutputDelta> deltas;
};

// Writes one response: either whole, or as a stream of server-sent events.
class Responder {
 public:
  virtual ~Responder() = default;

  // For an exchange that is done, and has no error. Each call gives the next piece of the JSON, and
  // then an empty string.
  virtual std::string NextOfWhole(const ReplyGroup& group) = 0;

  // These give the next events, if any. A stream ends with one of the last two.
  virtual std::string Begin(const ReplyGroup& group) = 0;
  virtual std::string Add(const ReplyGroup& group, const ReplyStep& step) = 0;
  // An event that says nothing. A comment would not do: some clients time out between events.
  virtual std::string KeepAlive(const Progress& progress) = 0;
  virtual std::string End(const ReplyGroup& group) = 0;
  virtual std::string Fail(const Fault& fault) = 0;
};

struct Call {
  Query query;
  std::unique_ptr<Responder> responder;
  bool streams = false;
  bool reports_progress = false;       // It wants keep-alives often.
  bool insists_on_max_tokens = false;  // Otherwise they are lowered to what the context leaves.
  uint64_t responder_bytes = 0;  // Memory for the parts of the request that the response repeats.
};

// The readers of calls ignore unknown fields, and throw an Error that names one that is wrong, or
// cannot be honoured. `key` is unique, and makes the ids. The offer must outlive the call.
using CallReader = Call (*)(const Json& body, const ServedModel& served, const std::string& key,
                            const ReserveMemory& reserve);

// Sets the call's max_tokens within the context, or says why it does not fit.
std::optional<Fault> FitContext(Call& call, Vendor vendor, size_t context);

// An event that is named after its "type", if it has one.
std::string Event(const Values& data);

}  // namespace sluice::api
