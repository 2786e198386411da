"""Limits and options in the spellings of many clients, and what the log says of refusals."""

import re

from prompts import CHAT, MESSAGES, RESPONSES, PromptCase
from serving import turn, until, user

ASKING = {"messages": user("Hi")}


class Options(PromptCase):
    def test_every_way_of_saying_no_limit(self):
        words = "More than sixteen tokens, and more than the default."
        self.serve("--effort", "none", "-n", 3, "--context", 300, script={"": turn(words)})
        for limit in -1, "inf", 32000, 2**53, 10**30, 1e99:
            for route, body in [
                (CHAT, ASKING | {"max_tokens": limit}),
                (CHAT, ASKING | {"max_completion_tokens": limit, "logprobs": True}),
                (RESPONSES, {"input": "Hi", "max_output_tokens": limit}),
                (MESSAGES, ASKING | {"max_tokens": limit}),
            ]:
                self.assertEqual(self.text(route, body), words, body)
            raw = self.post("/v1/completions", {"prompt": "Hi", "max_tokens": limit})
            self.assertIn(words, raw["choices"][0]["text"])
        self.assertEqual(self.text(CHAT, ASKING | {"max_tokens": 0}), words)
        self.assertEqual(self.text(MESSAGES, ASKING), "Mor")
        for wrong in -2, 1.5, "many":
            self.post(CHAT, ASKING | {"max_tokens": wrong}, 400)

    def test_an_option_that_does_not_bite_is_accepted(self):
        self.serve_cues()
        for option in [
            {"truncate_prompt_tokens": -1},
            {"truncate_prompt_tokens": 500},
            {"best_of": 1, "n": 2},
            {"thinking_budget": -1},
            {"logit_bias": []},
            {"audio": {"voice": "alloy"}, "modalities": ["text"]},
            {"reasoning_effort": "auto"},
            {"tool_choice": {"type": "auto"}},
        ]:
            self.assertEqual(self.text(CHAT, ASKING | option), "none", option)
        compaction = [{"type": "compaction", "compact_threshold": 100000}]
        body = {"input": "Hi", "truncation": "auto", "context_management": compaction}
        self.assertEqual(self.text(RESPONSES, body), "none")
        refusal = self.post(CHAT, ASKING | {"truncate_prompt_tokens": 5}, 400)
        self.assertIn("never cut", refusal["error"]["message"])

    def test_every_way_of_choosing_the_effort(self):
        self.serve("--effort", "max")
        for effort, options in {
            "none": [
                {"enable_thinking": False},
                {"think": False},
                {"thinking": False},
                {"reasoning": {"enabled": False}},
                {"reasoning": {"effort": "none"}},
            ],
            "low": [{"reasoning": {"effort": "low"}}, {"reasoning_effort": "LOW"}],
            "max": [{"enable_thinking": True}, {"reasoning": {"summary": "auto"}}],
        }.items():
            expected = self.prompt_of(ASKING | {"reasoning_effort": effort})
            for option in options:
                self.assertEqual(self.prompt_of(ASKING | option), expected, option)

    def test_the_spellings_of_other_servers(self):
        self.serve("--effort", "none")
        schema = {"const": "x"}
        for option in [
            {"response_format": {"type": "json_object", "schema": schema}},
            {"json_schema": schema},
            {"guided_json": '{"const": "x"}'},
            {"structured_outputs": {"json": schema}},
        ]:
            self.assertEqual(self.text(CHAT, ASKING | option), '"x"', option)
        for text in "{", '{"enum": [' + "0," * 100_000 + "0]}":
            refusal = self.post(CHAT, ASKING | {"guided_json": text}, 400)
            self.assertRegex(refusal["error"]["message"], "guided_json .* at most 100000 values")
        body = {"messages": [*user("Hi"), {"role": "assistant", "content": "Well,"}]}
        body |= {"continue_final_message": True, "add_generation_prompt": False}
        self.assertTrue(self.prompt_of(body).endswith("Well,"))

    def test_without_strict_a_schema_is_enforced_as_far_as_it_can_be(self):
        self.serve("--effort", "none")
        properties = {
            "a": {"const": 1},
            "b": {"type": "string", "maxLength": 3, "pattern": r"(a)\1"},
        }
        schema = {"type": "object", "properties": properties, "required": ["a", "b"]}
        for strict, status in (False, 200), (True, 400):
            flat = {"type": "json_schema", "schema": schema, "strict": strict}
            nested = {"response_format": {"type": "json_schema", "json_schema": flat}}
            for route, body in [
                (CHAT, ASKING | nested),
                ("/v1/completions", {"prompt": "Hi"} | nested),
                (RESPONSES, {"input": "Hi", "text": {"format": flat}}),
                (MESSAGES, ASKING | {"output_config": {"format": flat}}),
            ]:
                answer = self.post(route, body, status)
                said = answer["error"]["message"] if strict else answer["warnings"][0]
                self.assertRegex(said, "properties.b.*pattern")
                if not strict and route != "/v1/completions":
                    self.assertRegex(self.text(route, body), '^{"a": 1, "b": "')

    def test_the_log_has_times_and_reasons_but_none_of_the_users_text(self):
        server = self.serve("--context", 200)
        schema = {"properties": {"secret": {"type": "string", "pattern": r"(secret)\1"}}}
        strict = {"type": "json_schema", "json_schema": {"schema": schema, "strict": True}}
        named = {"tools": [{"name": "f"}], "tool_choice": {"type": "function", "name": "secret"}}
        cases = {
            r"messages.0..role must be system": {"messages": [{"role": "secret"}]},
            r"content.0. has a type that the model": {"messages": user([{"type": "secret"}])},
            r"each key of logit_bias": ASKING | {"logit_bias": {"secret": "secret"}},
            r"a schema's pattern cannot": ASKING | {"response_format": strict},
            r"tool_choice asks for": ASKING | named,
            r"maximum context length is 200": {"messages": user("secret " * 200)},
            r"Invalid JSON at offset 1": b"{secret",
        }
        for body in cases.values():
            self.post(CHAT, body, 400)
        server.ask("/secret")
        server.ask("/v1/models/secret", {})
        server.ask("/health", headers={"Host": "secret.example"})
        until(lambda: " 403: " in server.log())
        lines = re.findall(r"^\d{4}-\d\d-\d\d \d\d:\d\d:\d\d \S+ 4\d\d: (.*)", server.log(), re.M)
        reasons = [*cases, "nothing at its path", "takes GET", "--allow-host"]
        for line, reason in zip(lines, reasons, strict=True):
            self.assertRegex(line, reason)
        self.assertNotIn("secret", server.log())

    def test_the_log_follows_a_long_prompt(self):
        server = self.serve(*self.slow("1M"), "--pass-rows", 8)
        connection = server.send("/v1/completions", {"prompt": list(range(200)), "max_tokens": 1})
        until(
            lambda: re.search(
                r"#1 /v1/completions: a prompt of 200 tokens, \d+% done", server.log()
            )
        )
        connection.close()
