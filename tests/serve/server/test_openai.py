import json
from typing import Literal

import openai
import pydantic
from harness import GOLDEN
from serving import ASKING, CITIES, TOOL_SCRIPT, WEATHER, ServerCase, user

TOOLS = [{"type": "function", "function": {"name": "weather", "parameters": WEATHER}}]


class Verdict(pydantic.BaseModel):
    mood: Literal["glad", "sad"]
    sure: bool


def summary(message):
    calls = [(c.function.name, json.loads(c.function.arguments)) for c in message.tool_calls or []]
    return message.reasoning_content, message.content, calls


class OpenAi(ServerCase):
    def client(self, strict=True, key="none"):
        client = openai.OpenAI(
            base_url=f"{self.server.url}/v1",
            api_key=key,
            max_retries=0,
            _strict_response_validation=strict,
        )
        return self.enterContext(client)

    def streamed(self, **fields):
        usage = {"include_usage": True}
        with self.client().chat.completions.stream(stream_options=usage, **fields) as stream:
            chunks = [event.chunk for event in stream if event.type == "chunk"]
            return stream.current_completion_snapshot, chunks

    def test_tools_over_two_turns_streamed_and_not(self):
        self.serve(script=TOOL_SCRIPT)
        chat = self.client().chat.completions
        fields = {"model": "m", "messages": user(ASKING), "tools": TOOLS}
        plain = chat.create(**fields)
        whole, chunks = self.streamed(**fields)
        expected = ("Ask twice.", "Looking.", [("weather", each) for each in CITIES])
        for each in plain, whole:
            self.assertEqual(summary(each.choices[0].message), expected)
            self.assertEqual(each.choices[0].finish_reason, "tool_calls")
        pieces = [c for c in chunks if c.choices and c.choices[0].delta.tool_calls]
        self.assertGreater(len(pieces), len("Zürich") + len("Oslo"))
        self.assertEqual(whole.usage.completion_tokens, plain.usage.completion_tokens)
        self.assertEqual(whole.usage.prompt_tokens_details.cached_tokens, plain.usage.prompt_tokens)
        self.assertGreaterEqual(plain.usage.completion_tokens_details.reasoning_tokens, 10)

        message = plain.choices[0].message
        self.assertEqual(len({call.id for call in message.tool_calls}), 2)
        fields["messages"] += [message] + [
            {"role": "tool", "tool_call_id": call.id, "content": "snow"}
            for call in message.tool_calls
        ]
        second = chat.create(**fields)
        self.assertEqual(summary(second.choices[0].message), ("Cold.", "Take a coat ☂", []))
        kept = second.usage.prompt_tokens_details.cached_tokens
        self.assertEqual(kept, plain.usage.total_tokens - 1)

    def test_the_models_own_choices_and_scores_add_up_to_the_plain_answer(self):
        self.serve()
        fields = {"model": "m", "messages": user("Hi"), "max_completion_tokens": 24, "seed": 7}
        fields |= {"n": 3, "logprobs": True, "top_logprobs": 2, "reasoning_effort": "none"}
        plain = self.client().chat.completions.create(**fields)
        whole, _ = self.streamed(**fields)
        self.assertEqual(len({choice.message.content for choice in plain.choices}), 3)
        for a, b in zip(plain.choices, whole.choices, strict=True):
            self.assertEqual(a.message.content, b.message.content)
            self.assertEqual((a.finish_reason, a.logprobs), (b.finish_reason, b.logprobs))

    def test_without_a_seed_each_answer_is_drawn_anew(self):
        self.serve()
        create = self.client().completions.create
        texts = {create(model="m", prompt="Hi", max_tokens=30).choices[0].text for _ in range(3)}
        self.assertGreater(len(texts), 1)

    def test_a_stop_string_is_never_streamed(self):
        self.serve(script=TOOL_SCRIPT)
        whole, _ = self.streamed(
            model="m", messages=user("Plain"), reasoning_effort="none", stop=["two, x", ", th"]
        )
        [choice] = whole.choices
        self.assertEqual((choice.message.content, choice.finish_reason), ("One, two", "stop"))

    def test_a_schema_and_a_forced_call_hold_on_random_weights(self):
        self.serve()
        chat = self.client().chat.completions
        fields = {"model": "m", "messages": user("Hi"), "reasoning_effort": "none"}
        parsed = chat.parse(response_format=Verdict, **fields).choices[0].message.parsed
        self.assertIsInstance(parsed, Verdict)
        named = {"type": "function", "function": {"name": "Verdict"}}
        tools = [openai.pydantic_function_tool(Verdict)]
        [call] = chat.parse(tools=tools, tool_choice=named, **fields).choices[0].message.tool_calls
        self.assertIsInstance(call.function.parsed_arguments, Verdict)

    def test_completions_of_ids_give_the_reference_tokens_streamed_and_not(self):
        self.serve()
        create = self.client(strict=False).completions.create  # Its types lack the API's nulls.
        golden = GOLDEN[0]
        fields = {"model": "m", "prompt": golden["tokens"], "max_tokens": 8, "top_p": 0}
        fields |= {"echo": True, "logprobs": 2, "extra_body": {"return_token_ids": True}}
        [plain] = create(**fields).choices
        self.assertEqual(plain.token_ids, golden["greedy_tokens"][:8])
        self.assertEqual(len(plain.logprobs.tokens), len(golden["tokens"]) + 8)
        pieces = [chunk.choices[0] for chunk in create(stream=True, **fields)]
        self.assertEqual("".join(piece.text for piece in pieces), plain.text)
        self.assertEqual([i for piece in pieces for i in piece.token_ids], plain.token_ids)
        for column, values in plain.logprobs:
            joined = [value for piece in pieces for value in getattr(piece.logprobs, column)]
            self.assertEqual(joined, values)
        self.assertEqual(pieces[-1].finish_reason, "length")

    def test_models_and_tokens(self):
        server = self.serve("--context", 500, "--name", "k3")
        [model] = self.client().models.list()
        self.assertEqual((model.id, model.max_model_len), ("k3", 500))
        self.assertEqual(self.client().models.retrieve("k3"), model)
        tokens = server.json("/tokenize", {"prompt": "é!"})["tokens"]
        self.assertEqual(tokens, list("é!".encode()))
        self.assertEqual(server.json("/detokenize", {"tokens": tokens}), {"prompt": "é!"})
        answer = self.client().chat.completions.create(model="m", messages=user("a"), max_tokens=1)
        counted = server.json("/tokenize", {"messages": user("a")})["count"]
        self.assertEqual(counted, answer.usage.prompt_tokens)

    def test_errors(self):
        self.serve("--context", 120, "--api-key", "secret", script={"": "x" * 200})
        create = self.client(key="secret").chat.completions.create
        fields = {"model": "m", "messages": user("Hi"), "reasoning_effort": "none"}
        with self.assertRaises(openai.BadRequestError) as caught:
            create(**fields | {"messages": user("x" * 120), "stream": True})
        self.assertEqual(caught.exception.code, "context_length_exceeded")
        self.assertIn("maximum context length is 120 tokens", caught.exception.message)
        full = create(**fields, max_tokens=100, user="u", store=False, extra_body={"novel": 1})
        self.assertEqual((full.choices[0].finish_reason, full.usage.total_tokens), ("length", 121))
        for name, value in {
            "web_search_options": {"search_context_size": "low"},
            "continue_final_message": True,
            "add_generation_prompt": False,
            "grammar": "root ::= 'a'",
            "response_format": {"type": "yaml"},
        }.items():
            with self.assertRaisesRegex(openai.BadRequestError, name):
                create(**fields, extra_body={name: value})
        with self.assertRaises(openai.AuthenticationError):
            self.client(key="secre").models.list()
        with self.assertRaises(openai.NotFoundError):
            self.client(key="secret").embeddings.create(model="m", input="a")

    def test_a_failed_generation_is_an_error(self):
        fail = self.serve_breakable()
        fields = {"model": "m", "messages": user("Hi"), "reasoning_effort": "none"}
        create = self.client().chat.completions.create
        with self.assertRaisesRegex(openai.APIError, "safetensors"):
            for chunk in create(stream=True, n=2, **fields):
                self.assertIsNone(chunk.choices[0].finish_reason)
                if chunk.choices[0].delta.content:
                    fail()
        with self.assertRaises(openai.InternalServerError):
            create(**fields)
