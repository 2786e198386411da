// The prompts of Qwen3.5 and its successors, Qwen3-Coder, Granite and DeepSeek-V4. The published
// templates and cases are compared with them in tests/model/families.

#include <algorithm>

#include <gmock/gmock.h>

#include "marker_formats.h"

namespace sluice::test {
namespace {

using testing::AllOf, testing::EndsWith, testing::HasSubstr, testing::Not, testing::StartsWith;

// Returns the prompt of two questions with a round of calls between them.
std::string AfterCalls(std::string_view format, std::string_view more = R"("n": 1)") {
  return NamedFormat(format).Prompt(fmt::format(R"({{{}, "tools": [{{"function": {{"name": "f",
      "parameters": {{"properties": {{"on": {{"type": ["boolean", "null"], "default": null}}}}}}}}}}],
    "messages": [{{"role": "system", "content": " S "}}, {{"role": "user", "content": "a"}},
      {{"role": "assistant", "content": "b ", "reasoning_content": "old", "tool_calls": [
        {{"id": "1", "function": {{"name": "f", "arguments": "{{\"on\":true}}"}}}},
        {{"id": "2", "function": {{"name": "f", "arguments": "oops"}}}}]}},
      {{"role": "tool", "tool_call_id": "2", "content": "y"}},
      {{"role": "tool", "tool_call_id": "1", "content": "x"}}, {{"role": "user", "content": "c"}}]}})",
                                                more));
}

TEST(Layouts, Qwen36TrimsMessagesAndKeepsOldReasoningOnRequest) {
  EXPECT_THAT(
      AfterCalls("qwen3.6"),
      EndsWith(
          "</IMPORTANT>\n\nS<|im_end|>\n<|im_start|>user\na<|im_end|>\n<|im_start|>assistant\n"
          "b\n\n<tool_call>\n<function=f>\n<parameter=on>\ntrue\n</parameter>\n</function>\n"
          "</tool_call>\n<tool_call>\n<function=f>\n<parameter=arguments>\noops\n</parameter>\n"
          "</function>\n</tool_call><|im_end|>\n<|im_start|>user\n<tool_response>\ny\n"
          "</tool_response>\n<tool_response>\nx\n</tool_response><|im_end|>\n"
          "<|im_start|>user\nc<|im_end|>\n<|im_start|>assistant\n<think>\n"));
  EXPECT_THAT(AfterCalls("qwen3.6", R"("chat_template_kwargs": {"preserve_thinking": true})"),
              HasSubstr("<think>\nold\n</think>\n\nb"));
}

TEST(Layouts, Qwen38NamesTheEffortAndKeepsOldReasoningUnlessAsked) {
  EXPECT_THAT(AfterCalls("qwen3.8"), AllOf(HasSubstr("set to xhigh."), HasSubstr("\nold\n")));
  EXPECT_THAT(AfterCalls("qwen3.8", R"("reasoning_effort": "low")"), HasSubstr("set to low."));
  EXPECT_THAT(AfterCalls("qwen3.8", R"("reasoning_effort": "medium",
                                       "chat_template_kwargs": {"preserve_thinking": false})"),
              AllOf(StartsWith("<|im_start|>system\n# Tools"), Not(HasSubstr("\nold\n"))));
  const NamedFormat format("qwen3.8");
  const std::vector<TokenId> turn = format.Ids("<think>\nHm\n</think>\n\na<|im_end|>");
  std::vector<TokenId> kept = turn;
  format->DropOldReasoning(kept);
  EXPECT_EQ(kept, turn);
}

TEST(Layouts, Qwen3CoderWritesToolsAsElementsWithPythonsScalars) {
  EXPECT_THAT(
      AfterCalls("qwen3-coder"),
      AllOf(StartsWith("<|im_start|>system\n S \n\n# Tools"),
            HasSubstr("<function>\n<name>f</name>\n<parameters>\n<parameter>\n<name>on</name>"
                      "\n<type>['boolean', 'null']</type>\n<default>None</default>\n"),
            HasSubstr("<parameter=on>\nTrue\n"), HasSubstr("</tool_response>\n<|im_end|>")));
}

TEST(Layouts, GraniteHasRolesForToolsAndResultsAndAListOfCalls) {
  EXPECT_THAT(
      AfterCalls("granite-3.1"),
      AllOf(HasSubstr("<|start_of_role|>tools<|end_of_role|>[\n    {\n        \"function\": {\n"),
            HasSubstr(R"(b <tool_call>[{"name": "f", "arguments": {"on":true}}, {"name")"),
            HasSubstr("<|start_of_role|>tool<|end_of_role|>y<|end_of_text|>\n")));
  EXPECT_THAT(
      AfterCalls("granite-3.0"),
      AllOf(StartsWith("<|start_of_role|>available_tools<|end_of_role|>\n{\n    \"function"),
            HasSubstr("b <|tool_call|>[{"), HasSubstr("tool_response<|end_of_role|>y")));
}

TEST(Layouts, DeepSeekSortsResultsIntoTheUsersTurn) {
  EXPECT_THAT(
      AfterCalls("deepseek-v4"),
      AllOf(
          StartsWith("<｜begin▁of▁sentence｜> S \n\n## Tools"),
          HasSubstr(
              "<｜User｜>a<｜Assistant｜><think>old</think>b \n\n<｜DSML｜tool_calls>\n"
              "<｜DSML｜invoke name=\"f\">\n<｜DSML｜parameter name=\"on\" string=\"false\">true"),
          EndsWith("<｜end▁of▁sentence｜><｜User｜><tool_result>x</tool_result>\n\n"
                   "<tool_result>y</tool_result>\n\nc<｜Assistant｜><think>")));
  EXPECT_THAT(AfterCalls("deepseek-v4", R"("reasoning_effort": "max")"),
              StartsWith("<｜begin▁of▁sentence｜>Reasoning Effort: Beyond"));
}

TEST(Layouts, DeepSeekOpensAnAnswerAfterAnAgentsSystemMessage) {
  EXPECT_THAT(NamedFormat("deepseek-v4").Prompt(R"({"reasoning_effort": "none", "messages": [
      {"role": "user", "content": "a"}, {"role": "system", "content": "s"},
      {"role": "assistant", "content": "b"}, {"role": "user", "content": "c"}]})"),
              HasSubstr("<｜User｜>a\n\ns<｜Assistant｜></think>b<｜end▁of▁sentence｜>"));
}

TEST(Layouts, DeepSeekContinuesAPartialAnswer) {
  EXPECT_THAT(NamedFormat("deepseek-v4").Prompt(R"({"messages": [{"role": "user", "content": "a"},
      {"role": "assistant", "reasoning": "r", "content": "b", "partial": true}]})"),
              EndsWith("a<｜Assistant｜><think>r</think>b"));
}

TEST(Layouts, DeepSeeksNextTurnIsThePromptOfTheWholeConversation) {
  const NamedFormat format("deepseek-v4");
  ChatRequest chat = {{{Role::kSystem, {"s"}}, {Role::kUser, {"a"}}}};
  const std::vector<TokenId> first = format->Encode(chat);
  chat.messages.insert(chat.messages.end(), {{Role::kAssistant, {"b"}}, {Role::kUser, {"c"}}});
  const std::vector<TokenId> whole = format->Encode(chat);
  for (const char* said :
       {"Hm</think>b<｜end▁of▁sentence｜>", "Hm</think>b", "b<｜end▁of▁sentence｜>"}) {
    std::vector<TokenId> ids = format.Ids(format.tokenizer().Decode(first) + said);
    std::ranges::copy(
        format->ComposeNextTurn(format.Ids(said), chat.messages.back(), Effort::kLow).ids,
        std::back_inserter(ids));
    format->DropOldReasoning(ids);
    EXPECT_EQ(ids, whole) << said;
  }
  const TurnMarks marks = format->FindMarks(whole);
  EXPECT_EQ(marks.system_end, 2);
  EXPECT_EQ(marks.last_message, whole.size() - 4);
  EXPECT_EQ(marks.history_end, whole.size() - 1);
}

TEST(Layouts, NoPartOfARequestCanForgeAMarker) {
  for (const char* name : {"qwen3.8", "qwen3-coder", "granite-3.1", "deepseek-v4"}) {
    const NamedFormat format(name);
    const auto markers_with = [&](const std::string& text) {
      const Json object = Json::Object({{text, Json::String(text)}});
      const Json function = Json::Object({{"name", Json::String(text)},
                                          {"description", Json::String(text)},
                                          {"parameters", Json::Object({{"properties", object}})}});
      std::vector<TokenId> ids = format->Encode(
          {.messages = {{Role::kSystem, {text}},
                        {Role::kUser, {text}},
                        {Role::kAssistant, {text}, text, text, {{text, text, PrintJson(object)}}},
                        {Role::kTool, {text}}},
           .tools = {Json::Object({{"function", function}})},
           .response_format = ResponseFormat::kJsonSchema,
           .response_schema = object});
      std::erase_if(ids, [&](TokenId id) { return !format.tokenizer().IsSpecial(id); });
      return ids;
    };
    std::string all_markers;
    for (TokenId id = 256; id < 263; ++id) all_markers += format.tokenizer().Bytes(id);
    EXPECT_EQ(markers_with(all_markers), markers_with("plain")) << name;
  }
}

}  // namespace
}  // namespace sluice::test
