#include "serve/protocols/block_responder.h"

#include <utility>

#include <nlohmann/json.hpp>

namespace sluice::api {

Values BlockResponder::Block::ArgumentObject() const {
  Values arguments = IsJson(text) ? Values::parse(text, nullptr, false) : Values();
  if (arguments.is_object()) return arguments;
  return complete && !text.empty() ? Values{{"INVALID_JSON", text}} : Values::object();
}

std::string BlockResponder::NextOfWhole(const ReplyGroup& group) {
  if (std::exchange(gave_whole_, true)) return "";
  using Kind = OutputDelta::Kind;
  const OutputMessage message = group.replies().front().message();
  std::vector<OutputDelta> deltas = {{Kind::kReasoning, message.reasoning},
                                     {Kind::kContent, message.content}};
  for (size_t i = 0; i < message.tool_calls.size(); ++i) {
    deltas.push_back({Kind::kCallStart, message.tool_calls[i].name, i});
    deltas.push_back({Kind::kCallArguments, message.tool_calls[i].arguments, i});
  }
  std::erase_if(deltas, [](const OutputDelta& delta) { return delta.text.empty(); });
  Add(group, {.deltas = std::move(deltas)});
  End(group);
  return Dump(Result(group));
}

std::string BlockResponder::OpenBlock(Block block) {
  const std::string closing = blocks_.empty() ? "" : Close();
  blocks_.push_back(std::move(block));
  return closing + Open();
}

std::string BlockResponder::Add(const ReplyGroup& group, const ReplyStep& step) {
  using Kind = OutputDelta::Kind;
  std::string events;
  for (const OutputDelta& delta : step.deltas) {
    const bool starts_call = delta.kind == Kind::kCallStart;
    const Block::Kind kind = delta.kind == Kind::kReasoning ? Block::Kind::kReasoning
                             : delta.kind == Kind::kContent ? Block::Kind::kContent
                                                            : Block::Kind::kCall;
    if (blocks_.empty() || starts_call || blocks_.back().kind != kind) {
      SLUICE_CHECK(delta.kind != Kind::kCallArguments);
      Block block = {kind};
      if (starts_call) {
        block.call_id = group.replies()[step.reply].message().tool_calls[delta.call].id;
        block.tool = delta.text;
      }
      events += OpenBlock(std::move(block));
    }
    if (starts_call) continue;
    blocks_.back().text += delta.text;
    events += Extend(delta.text);
  }
  return events;
}

std::string BlockResponder::End(const ReplyGroup& group) {
  std::string events;
  if (!blocks_.empty()) {
    blocks_.back().complete = group.replies().front().finish_reason() != "length";
    events = Close();
  }
  return events + Conclude(group);
}

}  // namespace sluice::api
