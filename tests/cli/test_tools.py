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
        self.assert_fails(["synth", "hollow", hollow, "--from", TINY], 1, "another model")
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
