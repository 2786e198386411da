"""What a model's folder decides, beyond its arithmetic."""

import json
import math
import os
import struct

from family_case import DATA, FamilyCase
from harness import Case


def load_tensors(path):
    """Returns the shape and the bytes of each tensor. All are BF16."""
    data = path.read_bytes()
    start = 8 + int.from_bytes(data[:8], "little")
    header = json.loads(data[8:start])
    header.pop("__metadata__", None)
    return {
        name: (entry["shape"], data[start:][slice(*entry["data_offsets"])])
        for name, entry in header.items()
    }


def saved_tensors(tensors):
    header, end = {}, 0
    for name, (shape, _) in tensors.items():
        start, end = end, end + 2 * math.prod(shape)
        header[name] = {"dtype": "BF16", "shape": shape, "data_offsets": [start, end]}
    text = json.dumps(header).encode()
    text += b" " * (-len(text) % 8)
    return struct.pack("<Q", len(text)) + text + b"".join(data for _, data in tensors.values())


class Layouts(FamilyCase):
    def open(self, kind):
        self.model = self.with_tokenizer(kind)
        return load_tensors(self.model / "model.safetensors")

    def assert_same_logits(self, kind, tensors):
        self.replace("model.safetensors", saved_tensors(tensors))
        expected = self.logits(DATA / kind, [1, 2, 3], 4)[1]
        for flags in [], ["--spine-cache", 0, "--expert-cache", 0]:
            self.assertEqual(self.logits(self.model, [1, 2, 3], 4, *flags)[1], expected)

    def test_qwen3s_experts_may_be_stacked(self):
        tensors = self.open("qwen3_moe")
        for layer in sorted(
            {name.split(".experts.")[0] for name in tensors if ".experts." in name}
        ):
            gate, up, down = (
                [tensors.pop(f"{layer}.experts.{e}.{part}_proj.weight") for e in range(8)]
                for part in ("gate", "up", "down")
            )
            width, hidden = gate[0][0]
            both = b"".join(a[1] + b[1] for a, b in zip(gate, up, strict=True))
            tensors[f"{layer}.experts.gate_up_proj"] = [8, 2 * width, hidden], both
            tensors[f"{layer}.experts.down_proj"] = [8, hidden, width], b"".join(d[1] for d in down)
        self.assert_same_logits("qwen3_moe", tensors)

    def test_granites_experts_may_have_their_newer_names(self):
        tensors = self.open("granitemoe")
        for old, new in {
            "input_linear.weight": "experts.gate_up_proj",
            "output_linear.weight": "experts.down_proj",
            "router.layer.": "router.",
        }.items():
            self.assertTrue(any(old in name for name in tensors))
            tensors = {name.replace(old, new): tensor for name, tensor in tensors.items()}
        self.assert_same_logits("granitemoe", tensors)

    def test_a_stored_head_counts_though_the_config_ties_it(self):
        tensors = self.open("qwen3_moe")
        config = json.loads((self.model / "config.json").read_text())
        self.assertFalse(config["tie_word_embeddings"])
        self.replace("config.json", json.dumps(config | {"tie_word_embeddings": True}).encode())
        self.assert_same_logits("qwen3_moe", tensors)


class SamplingDefaults(Case):
    def sample(self, published, *flags):
        self.replace("generation_config.json", json.dumps(published).encode())
        arguments = ["--ids", "1,2,3", "-n", 24, "--seed", 1, "--ignore-eos", *flags]
        return self.run_json(self.model, *arguments)["ids"]

    def test_each_acts_as_its_flag_and_gives_way_to_it(self):
        usual = self.sample({})
        for key, value, usual_value in [
            ("temperature", 0.1, 1),
            ("top_p", 0.2, 0.95),
            ("top_k", 2, 0),
            ("min_p", 0.8, 0),
            ("repetition_penalty", 0.1, 1),
        ]:
            with self.subTest(key):
                flag = "--" + key.replace("_", "-")
                changed = self.sample({key: value})
                self.assertNotEqual(changed, usual)
                self.assertEqual(changed, self.sample({}, flag, value))
                self.assertEqual(self.sample({key: value}, flag, usual_value), usual)

    def test_do_sample_false_is_greedy_unless_the_config_file_says_otherwise(self):
        published = {"do_sample": False, "temperature": 0.7, "top_k": -1}
        self.assertEqual(self.sample(published), self.sample({}, "--temperature", 0))
        config = self.folder / "config.toml"
        config.write_text("temperature = 1")
        self.assertEqual(self.sample(published, "--config", config), self.sample({}))

    def test_a_request_wins(self):
        greedy, usual = self.sample({}, "--temperature", 0), self.sample({})
        self.assertNotEqual(greedy, usual)
        self.replace("generation_config.json", b'{"temperature": 0}')
        body = {"prompt": [1, 2, 3], "max_tokens": 24, "seed": 1, "ignore_eos": True}
        lines = [
            json.dumps({"custom_id": str(i), "url": "/v1/completions", "body": body | more})
            for i, more in enumerate([{}, {"temperature": 0}, {"temperature": 1}])
        ]
        out = self.folder / "out.jsonl"
        self.sluice("batch", self.model, "-", out, stdin="\n".join(lines).encode())
        answers = sorted(
            map(json.loads, out.read_text().splitlines()), key=lambda a: a["custom_id"]
        )
        texts = [answer["response"]["body"]["choices"][0]["text"] for answer in answers]
        self.assertEqual(texts[0], texts[1])
        self.assertNotEqual(texts[0], texts[2])

    def test_a_bad_value_is_named(self):
        self.replace("generation_config.json", b'{"top_p": 95}')
        self.assert_fails(["run", self.model, "--ids", 1], 1, "generation_config.json", "top_p")


class UnknownTemplate(FamilyCase):
    def setUp(self):
        super().setUp()
        self.model = self.with_tokenizer("qwen3")
        (self.model / "chat_template.jinja").write_text("<|im_start|>{{ messages }}<|im_end|>")
        prompt = b"<|im_start|>user\nHi<|im_end|>\n<|im_start|>assistant\n"
        self.expected = self.run_json(self.model, "--raw", "-n", 1, stdin=prompt)["prompt_ids"]

    def test_run_needs_the_format_named(self):
        arguments = [self.model, "Hi", "-n", 1]
        self.assert_fails(["run", *arguments], 1, "chat_template.jinja", "--chat-format")
        self.assert_fails(["run", *arguments, "--chat-format", "alpaca"], 2, "chatml")
        result = self.run_json(*arguments, "--chat-format", "chatml")
        self.assertEqual(result["prompt_ids"], self.expected)

    def test_tokenize_needs_the_format_named(self):
        line = json.dumps({"request": {"messages": [{"role": "user", "content": "Hi"}]}}).encode()
        arguments = ["tokenize", self.model, "--jsonl"]
        self.assert_fails(arguments, 1, "--chat-format", stdin=line)
        result = self.sluice(*arguments, "--chat-format", "chatml", stdin=line)
        self.assertEqual(json.loads(result.stdout)["ids"], self.expected)


class Arguments(Case):
    def test_text_must_be_utf8(self):
        latin = os.fsdecode(b"Caf\xe9")
        for name, arguments in [
            ("PROMPT", ["run", self.model, latin]),
            ("PROMPT", ["tokenize", self.model, latin]),
            ("--system", ["chat", self.model, "--system", latin]),
            ("--stop", ["run", self.model, "Hi", "--stop", "a", "--stop", latin]),
            ("--name", ["serve", self.folder / "none", "--name", latin]),
        ]:
            self.assert_fails(arguments, 2, name, "not valid UTF-8", "0xE9 at offset 3")

    def test_a_path_need_not_be(self):
        path = self.folder / os.fsdecode(b"caf\xe9.txt")
        try:
            path.write_text("Hi")
        except OSError:
            self.skipTest("this file system takes only UTF-8 names")
        self.sluice("tokenize", self.model, "--prompt-file", path)
