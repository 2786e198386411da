import fcntl
import json
import random
import signal
import subprocess
import time

from batches import BatchCase, chat, completion, jsonl
from harness import GOLDEN, TINY, command

REQUESTS = [chat("grüße", "Grüße\u2028"), completion("b", "text"), completion("c", [1, 2, 3])]


class Batch(BatchCase):
    def answers(self):
        results = self.results()
        found = {
            (each["id"], each["custom_id"]): each["response"]["body"]["choices"] for each in results
        }
        self.assertEqual(len(found), len(results))
        return found

    def answer_count(self):
        return self.output.read_bytes().count(b"\n") if self.output.exists() else 0

    def slowly_until_another_answer(self, *flags):
        """Starts the batch on a slow drive, so that it is still at work when this returns."""
        before = self.answer_count()
        slow = ["--expert-cache", 0, "--simulate-drive", f"{self.model}:30M"]
        process = subprocess.Popen(command(*self.args, "-q", *slow, *flags))
        while process.poll() is None and self.answer_count() == before:
            time.sleep(0.002)
        return process

    def test_every_route_that_generates(self):
        messages = [{"role": "user", "content": "Hi"}]
        bodies = {
            "/v1/chat/completions": {"messages": messages, "max_tokens": 8},
            "/v1/responses": {"input": "Hi", "max_output_tokens": 8, "stream": True},
            "/v1/messages": {"messages": messages, "max_tokens": 8},
            "/v1/completions": {"prompt": "Hi", "max_tokens": 10**9, "logit_bias": {"258": 100}},
        }
        lines = [json.dumps({"custom_id": u, "url": u, "body": b}) for u, b in bodies.items()]
        requests, answers = self.folder / "routes.jsonl", self.folder / "answers.jsonl"
        requests.write_text("\n".join(lines))
        flags = ["--effort", "none", "--temperature", 0, "--json"]
        for before in 0, 4:
            summary = json.loads(self.sluice("batch", self.model, requests, answers, *flags).stdout)
            self.assertEqual((summary["answered_before"], summary["failed"]), (before, 0))
        results = map(json.loads, answers.read_text().splitlines())
        by_url = {each["custom_id"]: each["response"]["body"] for each in results}
        text = by_url["/v1/chat/completions"]["choices"][0]["message"]["content"]
        self.assertEqual(by_url["/v1/responses"]["output"][0]["content"][0]["text"], text)
        self.assertEqual(by_url["/v1/messages"]["content"][0]["text"], text)

    def test_token_ids_need_no_tokenizer_and_give_the_reference_tokens(self):
        self.args[1] = TINY
        requests = [
            completion(str(i), each["tokens"], temperature=0) for i, each in enumerate(GOLDEN)
        ]
        for choice, each in zip(self.choices(*requests), GOLDEN, strict=True):
            self.assertEqual((choice["token_ids"], choice["text"]), (each["greedy_tokens"][:6], ""))
        result = self.results()[0]
        self.assertEqual((result["response"]["status_code"], result["error"]), (200, None))

    def test_however_the_input_was_saved_the_result_is_the_same(self):
        self.choices(*REQUESTS)
        expected, text = self.answers(), jsonl(REQUESTS)
        for saved in [
            text.replace("\n", "\r\n").encode("utf-8-sig"),
            ("\n \t\n" + text.replace("\n", "\n\r\n")).encode(),
            text.replace("\n", "\r").encode(),
            text[:-1].encode(),
            text.encode("utf-16"),
        ]:
            self.input.write_bytes(saved)
            self.output.unlink()
            self.sluice(*self.args)
            self.assertEqual(self.answers(), expected)

    def test_a_bad_line_gets_an_error_line_until_it_is_mended(self):
        faults = [
            ('{"custom_id": "cut', None, "JSON"),
            ("[]", None, "object"),
            ({"url": "/v1/completions"}, None, "custom_id"),
            (completion("b", [9]), None, "line 2"),
            (completion("url", [1]) | {"url": "/v1/embeddings"}, "url", "/v1/embeddings"),
            (completion("id", [1, 512]), "id", "prompt[1]"),
            (completion("limit", [1], max_tokens=-2), "limit", "max_tokens"),
            (completion("latin", "LATIN"), "latin", "UTF-8"),
        ]
        text = jsonl(REQUESTS + [line for line, _, _ in faults])
        self.input.write_bytes(text.encode().replace(b"LATIN", b"\xe9"))
        self.assertIn("8 of 11 requests", self.sluice(*self.args).stderr.decode())
        results = self.results()
        self.assertEqual(
            [each["response"]["status_code"] for each in results], [400] * 8 + [200] * 3
        )
        for number, (result, (_, custom_id, part)) in enumerate(
            zip(results[:8], faults, strict=True), 4
        ):
            self.assertEqual(result["custom_id"], custom_id)
            self.assertIn(f"line {number}: ", result["error"]["message"])
            self.assertIn(part, result["error"]["message"])

        before = self.output.read_bytes()
        self.sluice(*self.args)
        self.assertEqual(self.output.read_bytes(), before)
        self.input.write_text(jsonl([*REQUESTS, completion("id", [1, 2])]))
        self.sluice(*self.args)
        # The error lines of the ids that have left the input stay.
        self.assertEqual(self.results()[:-1], [results[4], *results[6:]])
        self.assertEqual(
            (self.results()[-1]["custom_id"], self.results()[-1]["error"]), ("id", None)
        )

    def test_lines_and_characters_may_straddle_the_blocks_that_are_read(self):
        requests = [completion(f"{i}{'🌍' * 9000}", [1], max_tokens=1) for i in range(8)]
        self.choices(*requests)
        text = jsonl(requests)
        for saved in [
            text.replace("\n", "\r\n").encode("utf-16"),
            ("\n" + text).encode("utf-16"),
            text.encode("utf-32"),
            text.replace("\n", "\r").encode(),
        ]:
            result = self.sluice("batch", self.model, "-", self.output, "--json", stdin=saved)
            counts = json.loads(result.stdout)
            self.assertEqual((counts["requests"], counts["answered_before"]), (8, 8))

    def test_killed_again_and_again_it_ends_with_each_answer_once(self):
        requests = [completion(str(i), [i, 7], max_tokens=1 + i % 9) for i in range(40)]
        self.args += ["--max-sequences", 4]
        self.choices(*requests)
        expected = self.answers()
        self.output.unlink()
        moments = random.Random(1)
        for _ in range(6):
            with self.slowly_until_another_answer() as process:
                time.sleep(moments.uniform(0, 0.02))
                process.kill()
            self.assertEqual(process.returncode, -signal.SIGKILL)
        self.assertIn(self.answer_count(), range(6, len(requests)))
        self.sluice(*self.args)
        self.assertEqual(self.answers(), expected)

    def test_an_output_that_was_cut_anywhere_is_completed(self):
        self.choices(*REQUESTS)
        expected, whole = self.answers(), self.output.read_bytes()
        end = whole.index(b"\n")
        for left in [
            whole[:3],
            whole[:end],
            whole[: end + 1],
            whole[: end + 90],
            whole[:40] + bytes(99),
        ]:
            self.output.write_bytes(left)
            self.sluice(*self.args)
            self.assertEqual(self.answers(), expected)

    def test_after_ctrl_c_the_unfinished_tokens_come_back_as_drafts(self):
        long = completion("long", [1, 2], max_tokens=400)
        [expected] = self.choices(long, flags=["--no-prefixes"])
        # The model repeats itself, so drafts from the context have some success too.
        copied = self.stats["accepted_tokens"]
        self.input.write_text(jsonl([long, completion("short", [3], max_tokens=60)]))
        self.output.unlink()
        with self.slowly_until_another_answer("--always-share") as process:
            process.send_signal(signal.SIGINT)
        self.assertEqual(process.returncode, 130)
        self.assertEqual(list(self.bodies()), ["short"])
        self.assertEqual(len(list(self.folder.glob("cache/**/*.unfinished"))), 1)
        stats = json.loads(self.sluice(*self.args, "--json").stdout)["stats"]
        self.assertEqual(self.bodies()["long"]["choices"], [expected])
        self.assertGreater(stats["accepted_tokens"], copied + 20)
        self.assertEqual(list(self.folder.glob("cache/**/*.unfinished")), [])

    def test_an_output_that_is_not_its_own_is_left_alone(self):
        self.input.write_text(jsonl(REQUESTS))
        for contents in [b"notes", jsonl(REQUESTS[:1]).encode()[:-1]]:
            self.output.write_bytes(contents)
            self.assert_fails(self.args, 1, self.output, "line 1")
            self.assertEqual(self.output.read_bytes(), contents)
        with self.output.open("w") as held:
            fcntl.flock(held, fcntl.LOCK_EX)
            self.assert_fails(self.args, 1, "another process")
        self.assert_fails([*self.args[:3], self.folder], 1, "not a regular file")

    def test_the_machines_fault_is_no_lines(self):
        self.input.write_text(jsonl(REQUESTS))
        self.assert_fails([*self.args, "--memory", "1M"], 1, "--memory")
        self.assertEqual(self.results(), [])
