// Choosing a chat format by its template. The published templates are compared with Jinja in
// tests/model/families.

#include <filesystem>
#include <string>

#include <gmock/gmock.h>

#include "base/json/json.h"
#include "support/errors.h"
#include "support/files.h"
#include "text/chat/chat_format.h"
#include "vocabulary.h"

namespace sluice::test {
namespace {

class Templates : public testing::Test {
 protected:
  Templates() {
    std::filesystem::copy(DataDir() / "families" / "tokenizer" / "tokenizer.json", folder_.path());
  }

  // Returns a ChatML template, whose loop begins with `first` and writes `content`.
  static std::string ChatMlTemplate(const std::string& first = "",
                                    const std::string& content = "message.content") {
    return "{% for message in messages %}" + first + "<|im_start|>{{ message.role }}\n{{ " +
           content +
           " }}<|im_end|>\n{% endfor %}{% if add_generation_prompt %}<|im_start|>assistant\n{% "
           "endif %}";
  }

  void Write(const char* file, const std::string& text) const {
    WriteFile(folder_.path() / file, text);
  }

  std::string Prompt(std::string_view name = "",
                     const ChatRequest& chat = {{{Role::kUser, {"u"}}}}) const {
    const Tokenizer tokenizer = Tokenizer::Load(SystemStorage(), folder_.path());
    return tokenizer.Decode(ChatFormat::Require(tokenizer, name)->Encode(chat));
  }

  const TempDir folder_;
  const std::string plain_ = "<|im_start|>user\nu<|im_end|>\n<|im_start|>assistant\n";
};

TEST_F(Templates, AreKnownHoweverTheyAreSpelt) {
  Write("chat_template.jinja",
        "\xEF\xBB\xBF{# A note. #}\r\n{%- for message in messages -%}\r\n  {% generation %}\r\n"
        R"(  {{- "<|im_start|>" ~ message["role"] + '\n' -}} {{message['content']+'<|im_end|>'}})"
        "\r\n  {% endgeneration %}\r\n{% endfor %}\r\n\r\n{%- if  add_generation_prompt %}\r\n"
        "{{ '<|im_start|>assistant\r\n' -}}\r\n{% endif %}\r\n");
  EXPECT_EQ(Prompt(), plain_);
}

TEST_F(Templates, ThatRenderSomethingElseAreRefusedUnlessAFormatIsNamed) {
  for (const std::string& jinja :
       {ChatMlTemplate("", "message.content | trim"), ChatMlTemplate(" "),
        ChatMlTemplate("", "message.content + '!'"),
        ChatMlTemplate("", "message.content if loop.last else ''"), ChatMlTemplate() + "<think>",
        ChatMlTemplate() + "{# <args-json-object> enable_thinking <think> #}?",
        ChatMlTemplate() + "{{ 'open", std::string("<|im_start|> <|im_end|>")}) {
    Write("chat_template.jinja", jinja);
    EXPECT_THAT([&] { Prompt(); }, FailsWith(ErrorKind::kCheckpoint, "chat_template.jinja",
                                             "does not know", "--chat-format: chatml"))
        << jinja;
    EXPECT_EQ(Prompt("chatml"), plain_);
  }
}

TEST_F(Templates, GiveTheBeginningAndTheDefaultSystemMessage) {
  Write("tokenizer_config.json", R"({"bos_token": {"content": "<|endoftext|>"}})");
  Write("chat_template.jinja",
        "{{ bos_token }}" +
            ChatMlTemplate(
                "{% if loop.first and messages[0].role != 'system' %}"
                R"({{ '<|im_start|>system\nSay "<{".\nIt\'s so.<|im_end|>\n' }}{% endif %})"));
  EXPECT_EQ(Prompt(),
            "<|endoftext|><|im_start|>system\nSay \"<{\".\nIt's so.<|im_end|>\n" + plain_);
}

TEST_F(Templates, ComeFromTheFirstFileThatHasOne) {
  EXPECT_THAT([&] { Prompt(); }, FailsWith(ErrorKind::kCheckpoint, "has no chat template"));
  Write("chat_template.json", R"({"chat_template": )" + QuoteJson(ChatMlTemplate()) + "}");
  EXPECT_EQ(Prompt(), plain_);
  Write("tokenizer_config.json", R"({"chat_template": [{"name": "default", "template": "?"}]})");
  EXPECT_THAT([&] { Prompt(); }, FailsWith(ErrorKind::kCheckpoint, "tokenizer_config.json"));
  Write("chat_template.jinja", ChatMlTemplate());
  EXPECT_EQ(Prompt(), plain_);
}

TEST_F(Templates, ANamedFormatNeedsItsMarkers) {
  EXPECT_THAT([&] { Prompt("granite-3.1"); },
              FailsWith(ErrorKind::kCheckpoint, "<|start_of_role|>"));
  EXPECT_THAT([&] { Prompt("k3"); }, FailsWith(ErrorKind::kCheckpoint, "<|end_of_msg|>"));
  EXPECT_THAT([&] { Prompt("alpaca"); }, FailsWith(ErrorKind::kUsage, "qwen3"));
}

TEST_F(Templates, AreNotNeededForDeepSeekV4ButMayRuleItOut) {
  EXPECT_THAT([&] { Prompt("deepseek-v4"); }, FailsWith(ErrorKind::kCheckpoint, "｜DSML｜"));
  Write("tokenizer.json",
        ReadFile(DataDir() / "families" / "tokenizer-deepseek-v4" / "tokenizer.json"));
  const std::string expected = "<｜begin▁of▁sentence｜><｜User｜>u<｜Assistant｜><think>";
  EXPECT_EQ(Prompt(), expected);
  Write("chat_template.jinja", "{{ '｜DSML｜' }}");
  EXPECT_EQ(Prompt(), expected);
  Write("chat_template.jinja", "{{ '<｜System｜>｜DSML｜' }}");
  EXPECT_THAT([&] { Prompt(); }, FailsWith(ErrorKind::kCheckpoint, "does not know"));
}

TEST_F(Templates, DecideForATiktokenModelToo) {
  Write("tiktoken.model", ModelFile());
  Write("tokenizer_config.json",
        ConfigFile(256, {"<|im_system|>", "<|im_user|>", "<|im_assistant|>", "<|im_middle|>",
                         "<|im_end|>", "<|im_start|>"}));
  Write("chat_template.jinja", ChatMlTemplate());
  EXPECT_EQ(Prompt(), plain_);
  EXPECT_EQ(Prompt("kimi-linear", {{{Role::kUser, {"u"}, "Ann"}}}),
            "<|im_user|>Ann<|im_middle|>u<|im_end|><|im_assistant|>assistant<|im_middle|>");
}

}  // namespace
}  // namespace sluice::test
