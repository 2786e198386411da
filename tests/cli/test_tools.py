import itertools
import json

from harness import TINY, Case


class Tools(Case):
    def tokenize(self, lines, *flags):
        output = self.sluice("tokenize", TINY.parent / "tiny-tokenizer", *flags, stdin=lines).stdout
        return [json.loads(line)["ids"] for line in output.splitlines()]

    def test_tokenize_agrees_with_run(self):
        request = {"messages": [{"role": "user", "content": "Hi"}], "reasoning_effort": "medium"}
        lines = f'{{"text": "é<|sep|>", "other": 1}}\n{json.dumps({"request": request})}\n'
        text, chat = self.tokenize(lines.encode(), "--jsonl")
        self.assertEqual(len(text), 9)
        self.assertEqual(len(self.tokenize(lines.encode(), "--jsonl", "--special")[0]), 3)
        run = self.run_json(self.model, "Hi", "--effort", "high", "-n", 1)
        self.assertEqual(chat, run["prompt_ids"])

        windows = lines.replace("\n", "\r\n\r\n").rstrip()
        for encoding in ("utf-8-sig", "utf-16"):
            self.assertEqual(self.tokenize(windows.encode(encoding), "--jsonl"), [text, chat])

    def test_tokenize_names_a_bad_line(self):
        self.assert_fails(["tokenize", self.model, "--jsonl"], 1, "line 2", stdin=b'\n{"text": 1}')
        latin = b'{"text": "caf\xe9"}'
        self.assert_fails(["tokenize", self.model, "--jsonl"], 1, "line 1", "UTF-8", stdin=latin)

    def test_the_hollow_checkpoint_opens_and_knows_its_least_budget(self):
        hollow = self.folder / "hollow"
        self.sluice("synth", "hollow", hollow)
        self.assertEqual(len(list(hollow.glob("*.safetensors"))), 96)
        self.assert_fails(["run", hollow, "--ids", "3", "--memory", "2G"], 1, "2.44 GB", "--memory")
        self.assert_fails(["synth", "hollow", hollow, "--from", self.folder], 1, "no config.json")
        self.assert_fails(["synth", "slab", self.model], 1, self.model)

    def test_an_unfinished_stand_in_is_refused(self):
        folder = self.folder / "slab"
        folder.mkdir()
        (folder / "sluice-stand-in.txt").write_text("unfinished\n")
        for command in ("run", "verify", "bench"):
            self.assert_fails([command, folder], 1, "sluice synth")
        self.assert_fails(["run", TINY, "--ids", 1, "--draft", folder], 1, "sluice synth")

    def test_bench_sets_each_figure_beside_its_floor(self):
        flags = ["--json", "-n", 3, "--prompt-tokens", 20, "--memory", "1G"]
        result = json.loads(self.sluice("bench", TINY, *flags).stdout)
        self.assertEqual(list(result), ["model", "machine", "decode", "prompt", "disk"])
        decode, disk = result["decode"], result["disk"]
        bandwidth = result["machine"]["memory_bytes_per_second"]
        self.assertAlmostEqual(
            decode["floor_seconds"], decode["weight_bytes_per_token"] / bandwidth
        )
        self.assertEqual(decode["read_bytes_per_token"] + result["prompt"]["read_bytes"], 0)
        self.assertEqual(disk["read_bytes_per_token"], 10 * 4 * 9792)
        self.assertGreaterEqual(disk["floor_seconds"], decode["floor_seconds"])

    def test_bench_times_the_spine_alone(self):
        flags = ["--json", "-n", 3, "--memory", "1G", "--only", "spine,decode"]
        result = json.loads(self.sluice("bench", TINY, *flags).stdout)
        spine, whole = (result[key]["weight_bytes_per_token"] for key in ("spine", "decode"))
        self.assertEqual(whole - spine, 10 * 4 * 9792)
        rows = result["rows"]
        self.assertAlmostEqual(
            rows["seconds"] / rows["factor"], result["spine"]["seconds_per_token"]
        )

    def test_bench_starts_from_a_context(self):
        flags = ["--json", "-n", 2, "--memory", "1G", "--prompt-tokens", 4, "--context", 3000]
        parts = "no-context,decode,no-prefetch,prompt"
        result = json.loads(self.sluice("bench", TINY, *flags, "--only", parts).stdout)
        floors = {key: result[key]["floor_seconds"] for key in list(result)[2:]}
        self.assertEqual(
            list(floors),
            [
                "no-context",
                "no-context-no-prefetch",
                "decode",
                "no-prefetch",
                "prompt",
                "prompt-no-prefetch",
            ],
        )
        self.assertGreater(floors["decode"], floors["no-context"])
        self.assertEqual(result["prompt"]["tokens"], 4)
        self.assert_fails(["bench", TINY, "--memory", "1G", "--context", 1 << 24], 2, "--context")
        self.assert_fails(["bench", TINY, "--only", "batch", "--context", 9], 2, "--context")
        self.assert_fails(["bench", TINY, "--only", "no-context"], 2, "--context")

    def test_bench_writes_the_timeline_of_one_token(self):
        path = self.folder / "timeline.json"
        flags = ["--json", "-n", 2, "--memory", "1G", "--only", "disk", "--timeline", path]
        result = json.loads(self.sluice("bench", TINY, *flags, "--no-prefetch").stdout)["disk"]
        events = json.loads(path.read_text())["traceEvents"]
        tracks = {e["args"]["name"]: e["tid"] for e in events if e["name"] == "thread_name"}
        self.assertEqual(set(tracks), set(result["busy"]))
        spans = {
            name: [e for e in events if e["ph"] == "X" and e["tid"] == tid]
            for name, tid in tracks.items()
        }
        stages = [e["name"] for e in spans["pass"]]
        self.assertEqual((stages[0], stages[-1].split()[0]), ("embedding 0", "head"))
        self.assertEqual(stages.count("routing 1"), 1)
        self.assertIn("matmul", [e["name"] for e in spans["CPU"]])
        read = sum(e["args"]["bytes"] for e in spans["drive 1"])
        self.assertGreaterEqual(read, result["read_bytes_per_token"])
        for track in spans.values():
            for one, following in itertools.pairwise(track):
                self.assertLessEqual(one["ts"] + one["dur"], following["ts"] + 1e-6)
        self.assert_fails(["bench", TINY, "--only", "spine", "--timeline", path], 2, "--timeline")
        config = self.model / "config.json"
        self.assert_fails(["bench", self.model, "--timeline", config], 2, "would overwrite")
