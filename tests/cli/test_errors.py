import json

from harness import TINY, Case, ids

SHARD = "model-00002-of-000014.safetensors"


class Errors(Case):
    def test_wrong_usage_exits_with_2(self):
        for flags, part in (
            (["--memory", "lots"], "--memory"),
            (["-n", "-1"], "-1"),
            (["-n", "0"], "'0'"),
            (["--threads", "0"], "--threads"),
            (["--temperature", "-1"], "temperature"),
            (["--top-p", "1.5"], "1.5"),
            (["--effort", "huge"], "huge"),
            (["--device", "abacus"], "abacus"),
            (["--gpu-memory", "lots"], "--gpu-memory"),
            (["--frobnicate"], "--frobnicate"),
            (["also a text"], "excludes"),
        ):
            self.assert_fails(["run", TINY, "--ids", "1", *flags], 2, part)
        self.assert_fails(["run", TINY, "--ids", "1,x"], 2, "'x'")
        self.assert_fails(["walk"], 2, "walk")
        self.assert_fails([], 2, "tokenize")

    def test_without_a_gpu_cuda_is_refused_and_auto_takes_the_cpu(self):
        run = [TINY, "--ids", "1", "-n", 1]
        self.assert_fails(["run", *run, "--device", "cuda"], 1, "--device cpu")
        self.assertEqual(self.sluice("run", *run, "-q").stderr, b"")
        self.assertEqual(self.run_json(*run)["stats"]["device"], "cpu")
        self.assertIn(b"using the CPU", self.sluice("run", *run, "--gpu-memory", "8G").stderr)

    def test_bad_prompts(self):
        for bad in (512, 2**40, -3):
            self.assert_fails(["run", TINY, "--ids", f"1,{bad}"], 1, f"id {bad}", "0 to 511")
        self.assert_fails(["run", self.model], 1, "empty")
        self.assert_fails(["run", TINY, "text"], 1, "tiktoken.model", "--ids")
        self.assert_fails(["run", self.model, "--prompt-file", "absent"], 1, "absent")
        self.assert_fails(["run", self.model, "--prompt-file", self.folder], 1, self.folder)
        self.assert_fails(["run", self.model], 1, "standard input", "UTF-8", stdin=b"caf\xe9 noir")

    def test_a_bad_checkpoint_is_named(self):
        run = ["run", self.model, "--ids", "1", "--json"]
        self.replace(SHARD, (TINY / SHARD).read_bytes()[:-1])
        self.assert_fails(run, 1, SHARD, "download")
        self.replace(SHARD, b"version https://git-lfs.github.com/spec/v1\noid sha256:0\nsize 9\n")
        self.assert_fails(run, 1, SHARD, "git lfs pull")
        (self.model / SHARD).unlink()
        self.assert_fails(run, 1, SHARD, "download")

    def test_holes_need_the_flag(self):
        whole = (TINY / SHARD).read_bytes()
        self.replace(SHARD, whole[: 2**17])
        with (self.model / SHARD).open("r+b") as shard:
            shard.seek(2**18)
            shard.write(whole[2**18 :])
        run = ["run", self.model, "--ids", "1", "-n", 1]
        self.assert_fails(run, 1, SHARD, "--allow-holes")
        self.sluice(*run, "--allow-holes")

    def test_no_more_positions_are_taken_than_the_config_allows(self):
        config = json.loads((TINY / "config.json").read_text())
        config["text_config"]["max_position_embeddings"] = 2048
        self.replace("config.json", json.dumps(config).encode())
        self.assert_fails(["run", self.model, "--ids", ids([1] * 2049)], 1, "2049", "2048")
        self.assert_fails(["run", self.model, "--ids", ids([1] * 2047), "-n", 3], 1, "2048")
        result = self.sluice("run", self.model, "--ids", ids([1] * 2047), "--ignore-eos", "--json")
        answer = json.loads(result.stdout)
        self.assertEqual((len(answer["ids"]), answer["finish_reason"]), (2, "length"))
        self.assertIn(b"2048 positions", result.stderr)

    def test_a_failed_run_leaves_an_earlier_dump_as_it_was(self):
        dump = self.folder / "logits.npy"
        dump.write_text("earlier")
        self.assert_fails(["run", TINY, "--ids", "999", "--dump-logits", dump], 1)
        self.assertEqual(dump.read_text(), "earlier")
        self.assertEqual(list(self.folder.glob("*.partial")), [])
        self.assert_fails(["run", TINY, "--ids", "1", "--dump-routes", dump / "x"], 1, dump / "x")

    def test_a_file_name_cannot_command_a_terminal(self):
        self.assertNotIn("\x1b", self.assert_fails(["run", "a\x1b[2Jb", "--ids", "1"], 1, "[2Jb"))
