import json

import jsonschema
from family_case import DATA, DEMO, GREEDY, FamilyCase
from harness import ids, read_npy

KINDS = ["llama", "qwen3", "qwen3_moe", "granitemoe", "kimi_linear"]
STREAMED = ["--spine-cache", 0, "--expert-cache", 0, "--pass-rows", 50, "--threads", 3]


def expected_of(kind):
    return json.loads((DATA / kind / "expected.json").read_text())


class Arithmetic(FamilyCase):
    def test_logits_match_transformers_and_are_the_same_bits_streamed(self):
        for kind in KINDS:
            with self.subTest(kind):
                prompt, greedy = expected_of(kind).values()
                result, rows = self.logits(DATA / kind, prompt, len(greedy))
                self.assertEqual(result["ids"], greedy)
                self.assert_close(rows[::4], read_npy(DATA / kind / "expected.npy")[1])
                _, again = self.logits(DATA / kind, prompt + greedy[:-1], 1, *STREAMED)
                self.assertEqual(again, rows)

    def test_the_int8_spine_is_announced_and_has_the_same_bits_wherever_it_lies(self):
        model, prompt = DATA / "kimi_linear", expected_of("kimi_linear")["ids"]
        _, exact = self.logits(model, prompt, 3)
        result, rounded = self.logits(model, prompt, 3, "--spine", "int8")
        self.assertEqual(result["stats"]["spine"], "int8")
        self.assertTrue(
            0 < max(abs(a - b) for a, b in zip(exact[0], rounded[0], strict=True)) < 0.2
        )
        for flags in STREAMED, ["--pack", "memory"], ["--pack", "memory", *STREAMED]:
            self.assertEqual(self.logits(model, prompt, 3, "--spine", "int8", *flags)[1], rounded)
        self.assertEqual(self.logits(model, prompt, 3)[1], exact)
        arguments = ["run", model, "--ids", 1, "-n", 1, "--spine", "int8"]
        self.assertIn(b"not exact", self.sluice(*arguments, "-q").stderr)
        self.assert_fails([*arguments, "--pack", "off"], 2, "--pack off")

    def test_it_shares_no_prefix_with_the_exact_one(self):
        arguments = [DATA / "llama", "--ids", ids(range(50)), "-n", 1]
        forms = ["exact", "int8", "int8", "exact"]
        kept = [self.run_json(*arguments, "--spine", f)["stats"]["cached_tokens"] for f in forms]
        self.assertEqual(kept, [0, 0, 50, 50])

    def test_what_would_change_the_arithmetic_is_refused_by_name(self):
        self.model = self.with_tokenizer("llama")
        config = json.loads((self.model / "config.json").read_text())
        for key, value in {
            "attention_bias": True,
            "hidden_act": "gelu",
            "layer_types": ["full_attention", "sliding_attention"],
            "num_key_value_heads": 3,
            "rope_parameters": {"rope_type": "longrope"},
            "quantization_config": {},
            "model_type": "mistral",
        }.items():
            self.replace("config.json", json.dumps(config | {key: value}).encode())
            self.assert_fails(["run", self.model, "--ids", 1], 1, key)


class Text(FamilyCase):
    def test_ids_are_those_of_the_tokenizers_library(self):
        cases = json.loads((DATA / "tokenizer" / "expected.json").read_text())
        lines = [{"text": text} for text in cases]
        self.assertEqual(self.tokenize(DATA / "tokenizer", lines), list(cases.values()))

    def test_forced_calls_and_schemas_hold_on_random_weights(self):
        schema = {"type": "object", "properties": {"on": {"type": "boolean"}}, "required": ["on"]}
        tool = {"type": "function", "function": {"name": "f", "parameters": schema, "strict": True}}
        bodies = [
            {"tools": [tool], "tool_choice": "required", "parallel_tool_calls": False},
            {"response_format": {"type": "json_schema", "json_schema": {"schema": schema}}},
        ]
        lines = []
        for i, body in enumerate(bodies):
            body |= {"messages": [{"role": "user", "content": "Hi"}], "thinking_budget": 5}
            lines.append(
                json.dumps({"custom_id": str(i), "url": "/v1/chat/completions", "body": body})
            )
        out = self.folder / "out.jsonl"
        self.sluice(
            "batch", self.with_tokenizer("qwen3_moe"), "-", out, stdin="\n".join(lines).encode()
        )
        answers = sorted(
            map(json.loads, out.read_text().splitlines()), key=lambda a: a["custom_id"]
        )
        call, text = (each["response"]["body"]["choices"][0] for each in answers)
        self.assertEqual((call["finish_reason"], text["finish_reason"]), ("tool_calls", "stop"))
        [arguments] = (each["function"]["arguments"] for each in call["message"]["tool_calls"])
        for value in arguments, text["message"]["content"]:
            jsonschema.validate(json.loads(value), schema)


class SmallDrafter(FamilyCase):
    def test_a_model_drafts_for_itself_and_changes_nothing_at_any_temperature(self):
        model = DATA / "qwen3"
        slow = ["--spine-cache", 0, "--simulate-drive", f"{model}:10M", "--pack", "off"]
        for temperature in 0, 0.1:
            arguments = [model, "--ids", "1,2,3", "-n", 40, "--ignore-eos", "--seed", 1]
            arguments += ["--temperature", temperature, "--no-prefixes"]
            drafted = self.run_json(*arguments, *slow, "--draft", model)
            self.assertEqual(drafted["ids"], self.run_json(*arguments, "--draft", "off")["ids"])
            self.assertGreater(drafted["stats"]["accepted_tokens"], 0)

    def test_one_with_another_tokenizer_changes_nothing(self):
        arguments = [DEMO, "Tell me a story. " * 20, "-n", 30, *GREEDY, "--effort", "none"]
        drafted = self.run_json(*arguments, "--draft", self.with_tokenizer("granitemoe"))
        self.assertEqual(drafted["ids"], self.run_json(*arguments, "--draft", "off")["ids"])

    def test_one_that_cannot_serve_is_refused(self):
        self.assert_fails(["run", DEMO, "Hi", "--draft", DATA / "kimi_linear"], 2, "recurrent")
        self.assert_fails(["run", DEMO, "Hi", "--draft", DATA / "llama"], 1, "tokenizer.json")
