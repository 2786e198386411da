"""Grammars and answers stay within --memory, and what cannot is refused before it starts."""

import hashlib
import json
import re
import sys
import unittest
from pathlib import Path

from serving import ServerCase, events, until, user

BUDGET = 100_000_000
SCORED = {
    "messages": user("Hi"),
    "n": 32,
    "max_tokens": 200,
    "ignore_eos": True,
    "top_logprobs": 20,
    "seed": 1,
}


def one_of(names):
    schema = {"name": "name", "schema": {"enum": names}}
    return {"type": "json_schema", "json_schema": schema}


def unrelated_names(count):
    return [hashlib.sha256(str(i).encode()).hexdigest() for i in range(count)]


@unittest.skipUnless(sys.platform == "linux", "the peak is read from /proc")
class Memory(ServerCase):
    def serve(self, *flags):
        return super().serve("--memory", BUDGET, *flags)

    def tearDown(self):
        status = Path(f"/proc/{self.server.process.pid}/status").read_text()
        self.assertLess(1024 * int(re.search(r"VmHWM:\s+(\d+)", status)[1]), BUDGET)

    def assert_refused(self, response, status):
        self.assertEqual(response.status, status)
        self.assertRegex(json.loads(response.body)["error"]["message"], r"\d MB")

    def test_a_schema_is_compiled_once_for_all_prompts(self):
        names = unrelated_names(200)
        body = {"prompt": ["a"] * 100, "max_tokens": 4, "response_format": one_of(names)}
        choices = self.serve().json("/v1/completions", body)["choices"]
        self.assertEqual(len(choices), 100)
        for choice in choices:
            self.assertTrue(any(f'"{name}'.startswith(choice["text"]) for name in names))

    def test_a_schema_that_cannot_fit_is_refused_in_every_protocol(self):
        server = self.serve()
        schema = {"properties": {"a": {"const": "x" * 150_000}}}
        tool = {"name": "a", "input_schema": schema}
        messages = {"messages": user("Hi"), "tools": [tool], "tool_choice": {"type": "any"}}
        for path, body in [
            ("/v1/completions", {"prompt": "a", "response_format": one_of(["x" * 150_000])}),
            (
                "/v1/responses",
                {"input": "a", "text": {"format": {"type": "json_schema", "schema": schema}}},
            ),
            ("/v1/messages", messages | {"max_tokens": 1}),
            ("/v1/messages/count_tokens", messages),
        ]:
            self.assert_refused(server.ask(path, body), 413)

    def test_waiting_requests_count_their_grammars(self):
        server = self.serve(*self.slow("1M"), "--max-sequences", 1)
        body = {"prompt": "a", "max_tokens": 60, "stream": True}
        body["response_format"] = one_of(unrelated_names(600))
        for _ in range(20):
            connection = server.send("/v1/completions", body)
            self.addCleanup(connection.close)
            if (response := connection.getresponse()).status != 200:
                break
            self.addCleanup(response.close)
        response.body = response.read()
        self.assert_refused(response, 429)

    def test_log_probabilities_are_sent_whole_and_to_a_client_that_reads_late(self):
        server = self.serve()
        whole = server.json("/v1/chat/completions", SCORED)["choices"]
        self.assertEqual({len(choice["logprobs"]["content"]) for choice in whole}, {200})
        connection = server.send("/v1/chat/completions", SCORED | {"stream": True})
        self.addCleanup(connection.close)
        until(lambda: server.json("/status")["generated_tokens"] == 2 * 32 * 200, 300)
        *chunks, done = events(connection.getresponse().read())
        streamed = [[] for _ in whole]
        for (choice,) in (chunk["choices"] for chunk in chunks):
            streamed[choice["index"]] += (choice["logprobs"] or {}).get("content", [])
        self.assertEqual(done, "[DONE]")
        self.assertTrue(streamed == [choice["logprobs"]["content"] for choice in whole])

    def test_answers_that_cannot_fit_are_refused_before_they_start(self):
        server = self.serve(*self.slow())
        long = SCORED | {"max_tokens": 1000, "stream": True}
        self.assert_refused(
            server.ask("/v1/chat/completions", long | {"n": 128, "max_tokens": 3000}), 413
        )
        for _ in range(10):
            connection = server.send("/v1/chat/completions", long)
            self.addCleanup(connection.close)
            if (response := connection.getresponse()).status != 200:
                break
            self.addCleanup(response.close)
        response.body = response.read()
        self.assert_refused(response, 429)

    def test_each_choice_counts_its_copy_of_the_settings(self):
        server = self.serve()
        for large in {"stop_token_ids": [1] * 15_000}, {"model": "m" * 200_000, "stream": True}:
            body = {"messages": user("Hi"), "max_tokens": 1, "n": 128} | large
            self.assert_refused(server.ask("/v1/chat/completions", body), 413)
