// Any body is refused by each protocol, or gives a call whose responder takes any tokens.

#include <cstdint>
#include <random>

#include <nlohmann/json.hpp>

#include "serve/protocols/anthropic.h"
#include "serve/protocols/lookups.h"
#include "serve/protocols/openai.h"
#include "serve/protocols/responses.h"
#include "support/files.h"

namespace {

using namespace sluice;

const api::ServedModel& TinyServedModel() {
  static const api::TextProcessor processor(test::DataDir() / "tiny-tokenizer", 512, {258});
  static const api::ServedModel served = {processor, {}, "tiny", 4096};
  return served;
}

// Tags in any order, and text between them.
std::vector<TokenId> Babble(std::mt19937& random) {
  constexpr std::string_view kTags[] = {
      "think",   "response",         "tools",
      "message", R"(call tool="f")", "call",
      "json",    "argument",         R"(argument key="a" type="string")"};
  std::string text;
  for (size_t i = random() % 12; i > 0; --i) {
    text += fmt::format("<|{}|>{}<|sep|>{}", random() % 3 != 0 ? "open" : "close",
                        kTags[random() % std::size(kTags)], random() % 2 != 0 ? "é{" : "");
  }
  return TinyServedModel().processor.tokenizer().Encode(text, Tokenizer::Mode::kSpecial);
}

void Respond(api::Call call, std::mt19937& random) {
  if (api::FitContext(call, api::Vendor::kOpenAi, TinyServedModel().context)) return;
  call.query.replies_each = 1;
  call.query.openings.resize(1);
  call.query.openings[0].grammar.reset();
  api::ReplyGroup group(TinyServedModel().processor, std::move(call.query));
  // In a scheduler's place.
  auto& reply = const_cast<api::Reply&>(group.replies().front());
  if (call.streams) {
    call.responder->Begin(group);
    reply.on_progress = [&](auto deltas) {
      call.responder->Add(
          group, {0, reply.tokens().size(), reply.finished(), {deltas.begin(), deltas.end()}});
    };
  }
  const Request request = reply.MakeRequest();
  const std::vector<float> logits(TinyServedModel().processor.vocabulary());
  for (const TokenId id : Babble(random)) {
    if (!request.on_draw || request.complete()) break;
    request.on_draw(id, logits);
  }
  if (call.streams) call.responder->KeepAlive({});
  reply.Finish({.finish = random() % 2 != 0 ? Finish::kStop : Finish::kLength});
  if (call.streams) {
    call.responder->End(group);
    return;
  }
  std::string whole;
  for (std::string piece; !(piece = call.responder->NextOfWhole(group)).empty();) whole += piece;
  SLUICE_CHECK(api::Values::accept(whole));
}

void Try(const std::function<void()>& work) {
  try {
    work();
  } catch (const Error& error) {
    SLUICE_CHECK(api::FaultOf(error).status == api::Status::kInvalid);
  }
}

}  // namespace

extern "C" int LLVMFuzzerTestOneInput(const uint8_t* data, size_t size) {
  Try([&] {
    const Json json = ParseJson({reinterpret_cast<const char*>(data), size});
    std::mt19937 random(size);
    for (const api::CallReader read : {api::ReadChatCall, api::ReadCompletionCall,
                                       api::ReadResponsesCall, api::ReadMessagesCall}) {
      Try([&] { Respond(read(json, TinyServedModel(), "key", nullptr), random); });
    }
    for (const auto look_up : {api::CountMessageTokens, api::Tokenize, api::Detokenize})
      Try([&] { api::Dump(look_up(json, TinyServedModel(), nullptr)); });
  });
  return 0;
}
