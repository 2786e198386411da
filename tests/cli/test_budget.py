"""The memory budget covers a command's input files, and the answers that it holds."""

import json
import os
import random
import re
import subprocess
import sys
import unittest

from batches import BatchCase, chat, completion, jsonl
from harness import TINY, command, ids

# A child's peak begins at its parent's size, so a small process stands between it and the tests.
MEASURE = """
import os, sys
_, status, usage = os.wait4(os.posix_spawn(sys.argv[1], sys.argv[1:], os.environ), 0)
print(usage.ru_maxrss * (1 if sys.platform == "darwin" else 1024), file=sys.stderr)
sys.exit(os.waitstatus_to_exitcode(status))
"""


@unittest.skipIf("SLUICE_SANITIZED" in os.environ, "a sanitizer's own memory would count")
class Budget(BatchCase):
    def setUp(self):
        super().setUp()
        refusal = self.assert_fails(["run", self.model, "Hi", "-n", 1, "--memory", "1M"], 1)
        self.megabytes = int(re.search(r"--memory (\d+)M", refusal)[1]) + 25
        # An input of this size breaks the budget if it is held even once.
        self.large = self.megabytes * 1_000_000

    def within_budget(self, *args, stdin=b"", status=0):
        line = command(*args, "--memory", f"{self.megabytes}M")
        result = subprocess.run(
            [sys.executable, "-S", "-c", MEASURE, *line], input=stdin, capture_output=True
        )
        self.assertEqual(result.returncode, status, result.stderr.decode())
        self.assertLess(int(result.stderr.split()[-1]), self.megabytes * 1e6, args)
        return result

    def assert_refused(self, args, *parts, stdin=b""):
        message = self.within_budget(*args, stdin=stdin, status=1).stderr.decode()
        for part in parts:
            self.assertIn(str(part), message)
        return message

    def test_large_files_are_refused_before_they_are_loaded(self):
        path, text = self.folder / "large", b"The fox. " * (self.large // 9)
        path.write_bytes(text)
        run = ["run", self.model, "-n", 1]
        for args in [
            [*run, "Hi", "--image"],
            [*run, "Hi", "--json-schema"],
            [*run, "Hi", "--force-routes"],
            ["chat", self.model, "--image"],
            ["compare", self.model, "--spine", "int8", "--text"],
        ]:
            self.assert_refused([*args, path], path, "too large", "--memory")
        self.assert_refused([*run, "Hi", "--config", path], path, "limit")
        self.assert_refused(["chat", self.model], path, stdin=f"/image {path}\n".encode())
        self.assert_refused(run, "standard input is too l", stdin=text)
        self.assert_refused(["chat", self.model], "line 1 is too l", stdin=text)
        fenced = b'"""\n' + (b"The fox. " * 100 + b"\n") * (self.large // 900)
        self.assert_refused(["chat", self.model], "the message up to", stdin=fenced)

    def test_more_memory_is_no_remedy_for_a_prompt_beyond_the_context(self):
        config = json.loads((TINY / "config.json").read_text())
        config["text_config"]["max_position_embeddings"] = 4096
        self.replace("config.json", json.dumps(config).encode())
        path = self.folder / "prompt"
        path.write_bytes(b"a" * self.large)
        args = ["run", self.model, "--prompt-file", path]
        self.assertNotIn("--memory", self.assert_refused(args, path, "4096 positions"))

    def test_small_files_that_parse_into_much_are_refused(self):
        path = self.folder / "values"
        path.write_text(json.dumps({"examples": [[]] * 60_000}, separators=(",", ":")))
        self.assert_refused(["run", self.model, "Hi", "--json-schema", path], path, "too large")
        path.write_text(json.dumps({"experts": [[]] * 1_000_000}, separators=(",", ":")))
        self.assert_refused(["run", self.model, "Hi", "--force-routes", path], path, "too large")

    def test_compare_reads_only_the_beginning_of_a_large_text(self):
        path, args = self.folder / "text", ["--spine", "int8", "-n", 8, "--context", 8, "--json"]
        reports = []
        for size in (20, self.large // 12):
            path.write_text("Grüße 世 " * size)
            result = self.within_budget("compare", self.model, "--text", path, *args)
            reports.append(json.loads(result.stdout)["perplexity"])
        self.assertEqual(reports[0], reports[1])

    def test_a_batch_that_is_larger_than_the_budget_is_answered_and_resumed(self):
        count = 100
        padding = "x" * (self.large // count)
        requests = [completion(str(i), [i], max_tokens=1, metadata=padding) for i in range(count)]
        self.within_budget("batch", self.model, "-", self.output, stdin=jsonl(requests).encode())
        results = self.results()
        self.assertEqual(sorted(int(each["custom_id"]) for each in results), list(range(count)))
        self.assertEqual([each["error"] for each in results], [None] * count)

        self.input.write_text(jsonl(requests))
        self.output.write_text(jsonl(each | {"padding": padding} for each in results[1:]))
        counts = json.loads(self.within_budget(*self.args, "--json").stdout)
        self.assertEqual((counts["answered_before"], counts["answered"]), (count - 1, 1))

    def test_the_number_of_lines_costs_no_memory(self):
        peaks = []
        for count in (2000, 40_000):
            self.input.write_text(jsonl({"custom_id": f"{i:0100}"} for i in range(count)))
            counts = json.loads(self.within_budget(*self.args, "--json").stdout)
            self.assertEqual((counts["failed"], len(self.results())), (count, count))
            peaks.append(counts["stats"]["peak_memory_bytes"])
        self.assertLess(peaks[1], peaks[0] + 2e6)

    def test_a_line_that_is_too_large_fails_alone(self):
        requests = [
            completion("bytes", "a" * self.large),
            completion("values", [1] * 1_000_000),
            completion("tokens", "a" * 2_000_000),
            completion("fine", [1]),
        ]
        self.input.write_text(jsonl(requests))
        self.within_budget(*self.args)
        bodies = self.bodies()
        self.assertEqual(len(bodies.pop("fine")["choices"][0]["token_ids"]), 6)
        self.assertEqual(list(bodies), ["bytes", "values", "tokens"])
        for body in bodies.values():
            self.assertIn("too large for the memory budget", body["error"]["message"])

    def test_an_output_line_may_be_larger_than_the_budget_unless_one_value_is(self):
        self.choices(completion("a", [1]))
        [answer] = self.results()
        self.output.write_text(jsonl([answer | {"padding": ["x" * 1000] * (self.large // 1000)}]))
        counts = json.loads(self.within_budget(*self.args, "--json").stdout)
        self.assertEqual(counts["answered_before"], 1)
        self.output.write_text(jsonl([answer | {"padding": "x" * self.large}]))
        self.assert_refused(self.args, self.output, "line 1", "memory budget")
        self.assertGreater(self.output.stat().st_size, self.large)

    def test_the_log_probabilities_of_a_run_are_in_the_budget(self):
        flags = ["--ids", ids([1]), "-n", 3000, "--ignore-eos", "--temperature", 0, "--json"]
        answer = json.loads(self.within_budget("run", self.model, *flags, "--logprobs", 20).stdout)
        self.assertEqual([len(each["top_logprobs"]) for each in answer["logprobs"]], [20] * 3000)

    def test_the_log_probabilities_of_a_batch_are_in_the_budget(self):
        scored = {"top_logprobs": 20, "ignore_eos": True, "temperature": 0}
        requests = [chat(str(i), "Hi", n=8, max_tokens=128, **scored) for i in range(2)]
        requests.append(chat("huge", "Hi", n=128, max_tokens=4000, **scored))
        self.input.write_text(jsonl(requests))
        self.within_budget(*self.args)
        bodies = self.bodies()
        self.assertIn("--memory", bodies.pop("huge")["error"]["message"])
        lengths = [len(c["logprobs"]["content"]) for b in bodies.values() for c in b["choices"]]
        self.assertEqual(lengths, [128] * 16)
        counts = json.loads(self.within_budget(*self.args, "--json").stdout)
        self.assertEqual(counts["answered_before"], 2)

    def test_compiling_a_schema_is_in_the_budget(self):
        noise = random.Random(1)
        schema = {"enum": [noise.randbytes(50).hex() for _ in range(1500)]}
        form = {"type": "json_schema", "json_schema": {"name": "s", "schema": schema}}
        requests = [completion(str(i), [1], max_tokens=2, response_format=form) for i in range(24)]
        self.input.write_text(jsonl(requests))
        counts = json.loads(self.within_budget(*self.args, "--json").stdout)
        self.assertEqual(counts["answered"], 24)
