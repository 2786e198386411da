from typing import Literal

import anthropic
import pydantic
from serving import ASKING, CITIES, TOOL_SCRIPT, WEATHER, ServerCase, turn, user

TOOLS = [{"name": "weather", "input_schema": WEATHER, "cache_control": {"type": "ephemeral"}}]


class Mood(pydantic.BaseModel):
    mood: Literal["glad", "sad"]


def summary(message):
    keys = {"thinking": "thinking", "text": "text", "tool_use": "input"}
    return [getattr(block, keys[block.type]) for block in message.content], message.stop_reason


def prompt_tokens(message):
    return message.usage.input_tokens + message.usage.cache_read_input_tokens


class Anthropic(ServerCase):
    def client(self, key="none"):
        client = anthropic.Anthropic(
            base_url=self.server.url, api_key=key, max_retries=0, _strict_response_validation=True
        )
        return self.enterContext(client)

    def both_ways(self, **fields):
        messages = self.client().messages
        fields = {"model": "m", "max_tokens": 999} | fields
        plain = messages.create(**fields)
        with messages.stream(**fields) as stream:
            whole = stream.get_final_message()
        self.assertEqual(summary(whole), summary(plain))
        self.assertEqual(whole.stop_sequence, plain.stop_sequence)
        self.assertEqual(whole.usage.output_tokens, plain.usage.output_tokens)
        self.assertEqual(whole.usage.cache_read_input_tokens, prompt_tokens(plain))
        return plain

    def test_tools_over_two_turns_streamed_and_not(self):
        self.serve("--keep-alive", 0.01, script=TOOL_SCRIPT)
        fields = {"messages": user(ASKING), "tools": TOOLS, "thinking": {"type": "adaptive"}}
        first = self.both_ways(system="Be brief.", **fields)
        self.assertEqual(summary(first), (["Ask twice.", "Looking.", *CITIES], "tool_use"))
        count = self.client().messages.count_tokens(model="m", system="Be brief.", **fields)
        self.assertEqual(count.input_tokens, prompt_tokens(first))

        results = [
            {
                "type": "tool_result",
                "tool_use_id": call.id,
                "content": [{"type": "text", "text": "snow"}],
            }
            for call in first.content[2:]
        ]
        fields["messages"] += [{"role": "assistant", "content": first.content}, *user(results)]
        texts = ["x-anthropic-billing-header: cch=1;", "Be brief."]
        second = self.both_ways(system=[{"type": "text", "text": t} for t in texts], **fields)
        self.assertEqual(summary(second), (["Cold.", "Take a coat ☂"], "end_turn"))
        kept = prompt_tokens(first) + first.usage.output_tokens - 1
        self.assertEqual(second.usage.cache_read_input_tokens, kept)

    def test_a_long_wait_is_filled_with_deltas_that_add_nothing(self):
        self.serve(*self.slow(), "--keep-alive", 0.01, script={"": turn("Hi", "Hm")})
        fields = {"model": "m", "max_tokens": 2, "messages": user("a")}
        with self.client().messages.stream(thinking={"type": "between_tools"}, **fields) as stream:
            texts = [event.thinking for event in stream if event.type == "thinking"]
            self.assertEqual(summary(stream.get_final_message()), (["Hm"], "max_tokens"))
        self.assertEqual(texts[0], "")

    def test_the_ways_that_an_answer_ends(self):
        self.serve("--context", 100, script=TOOL_SCRIPT)
        stopped = self.both_ways(messages=user("Plain"), stop_sequences=["four", ", t"])
        self.assertEqual(summary(stopped), (["One"], "stop_sequence"))
        self.assertEqual(stopped.stop_sequence, ", t")
        cut = self.both_ways(messages=user("Plain"), max_tokens=2)
        self.assertEqual(summary(cut), (["On"], "max_tokens"))
        full = self.both_ways(messages=user("Plain" + "." * (98 - prompt_tokens(cut))))
        self.assertEqual(summary(full), (["One"], "model_context_window_exceeded"))

    def test_no_tokens_only_save_the_prompt(self):
        self.serve()
        self.assertEqual(
            summary(self.both_ways(messages=user("a"), max_tokens=0)), ([], "max_tokens")
        )

    def test_a_failed_tool_is_marked_as_such(self):
        self.serve()
        call = {"type": "tool_use", "id": "1", "name": "weather", "input": {}}
        document = {"type": "document", "source": {"type": "text", "data": "no"}}

        def count(**result):
            messages = [*user("Hi"), {"role": "assistant", "content": [call]}]
            messages += user([{"type": "tool_result", "tool_use_id": "1", **result}])
            return self.client().messages.count_tokens(model="m", messages=messages).input_tokens

        self.assertEqual(count(content=[document], is_error=True), count(content="Error: no"))

    def test_a_last_assistant_message_is_continued(self):
        server = self.serve()
        messages = [*user("Hi"), {"role": "assistant", "content": "Well,"}]
        count = self.client().messages.count_tokens(model="m", messages=messages).input_tokens
        plain = server.json("/tokenize", {"messages": user("Hi"), "reasoning_effort": "none"})
        self.assertEqual(count, plain["count"] + len("Well,"))

    def test_a_schema_a_budget_and_a_forced_call_hold_on_random_weights(self):
        self.serve()
        fields = {"model": "m", "max_tokens": 999, "messages": user("Hi")}
        thinking = {"type": "enabled", "budget_tokens": 5}
        message = self.client().messages.parse(output_format=Mood, thinking=thinking, **fields)
        self.assertIsInstance(message.parsed_output, Mood)
        tools = [{"name": "f", "input_schema": Mood.model_json_schema(), "strict": True}]
        choice = {"type": "any", "disable_parallel_tool_use": True}
        [call] = self.client().messages.create(tools=tools, tool_choice=choice, **fields).content
        Mood.model_validate(call.input)

    def test_errors(self):
        self.serve("--context", 200, "--api-key", "secret")
        client = self.client("secret")
        self.assertEqual([model.max_input_tokens for model in client.models.list()], [200])
        image = [{"type": "image", "source": {"type": "base64", "data": ""}}]
        for name, wrong in {
            r"prompt is too long: \d+ tokens > 200 maximum": {"messages": user("x" * 200)},
            "messages.0..content.0..source.data is empty": {"messages": user(image)},
            "tools.0. is a tool that the server would have to run": {
                "tools": [{"type": "web_search_20250305", "name": "web_search"}]
            },
            "max_tokens": {"max_tokens": -2},
        }.items():
            with self.assertRaisesRegex(anthropic.BadRequestError, name) as caught:
                client.messages.create(
                    **{"model": "m", "max_tokens": 9, "messages": user("a")} | wrong
                )
            self.assertEqual(caught.exception.body["type"], "error")
            self.assertEqual(caught.exception.body["error"]["type"], "invalid_request_error")
        with self.assertRaisesRegex(anthropic.AuthenticationError, "authentication_error"):
            self.client("wrong").models.list()

    def test_a_failed_generation_is_an_error(self):
        fail = self.serve_breakable()
        fields = {"model": "m", "max_tokens": 999, "messages": user("Hi")}
        with (
            self.assertRaisesRegex(anthropic.APIStatusError, "safetensors.*api_error"),
            self.client().messages.stream(**fields) as stream,
        ):
            for _ in stream.text_stream:
                fail()
