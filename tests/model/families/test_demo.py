import array
import collections
import json
import math

from family_case import DATA, DEMO, FamilyCase
from harness import stored_tensor

EXPECTED = DATA.parent / "demo-expected.safetensors"
MACHINE = ["--memory", "1G", "--memory-speed", "20G", "--drives", "1G"]
TALE = b"Once upon a time there was a poor man who had three sons, and they lived by the sea. " * 8


class Demo(FamilyCase):
    def test_its_logits_are_its_trainers(self):
        _, rows = self.logits(DEMO, array.array("i", stored_tensor(EXPECTED, "tokens")), 1)
        self.assert_close(rows, array.array("f", stored_tensor(EXPECTED, "logits")))
        self.assertLess(sum(path.stat().st_size for path in DEMO.iterdir()), 16e6)

    def test_it_keeps_to_the_topic_routes_unevenly_and_ends_its_turn(self):
        routes = self.folder / "routes.jsonl"
        flags = ["--seed", 1, "--temperature", 0.6, "-n", 400, "--dump-routes", routes]
        result = self.run_json(DEMO, "Tell me about the king.", *flags)
        self.assertEqual(result["finish_reason"], "stop")
        self.assertIn("king", result["reasoning"])
        self.assertIn(" the ", result["text"])
        lines = [json.loads(line) for line in routes.read_text().splitlines()[1:]]
        uses = collections.Counter(expert for line in lines for expert in line["experts"][3])
        self.assertGreater(max(uses.values()), 2 * sum(uses.values()) / 48)


class Compare(FamilyCase):
    def compare(self, *flags):
        arguments = ["compare", DEMO, "--text", "-", "--json", *MACHINE, *flags]
        return json.loads(self.sluice(*arguments, stdin=TALE).stdout)

    def test_exact_against_exact_is_exactly_zero(self):
        result = self.compare("--spine", "exact")
        for key in "kl_divergence", "perplexity_change", "changed_routing":
            self.assertEqual(result[key], {"value": 0, "low": 0, "high": 0})
        self.assertEqual(result["top_agreement"]["value"], 1)
        self.assertEqual(result["spine_bytes"], result["exact_spine_bytes"])

    def test_int8_has_the_figures_of_two_separate_runs_in_one_sweep(self):
        result = self.compare("--spine", "int8", "--context", 40, "-n", 70)
        [tokens] = self.tokenize(DEMO, [{"text": TALE.decode()}])
        chances = {"exact": [], "int8": []}
        for form, all_rows in chances.items():
            for window in tokens[:40], tokens[40:70]:
                for row in self.logits(DEMO, window, 1, "--spine", form)[1]:
                    total = math.log(sum(map(math.exp, row)))
                    all_rows.append([logit - total for logit in row])
        loss = -sum(row[token] for row, token in zip(chances["int8"], tokens[1:], strict=False))
        self.assertAlmostEqual(result["perplexity"]["value"], math.exp(loss / 70))
        pairs = [zip(a, b, strict=True) for a, b in zip(*chances.values(), strict=True)]
        divergence = sum(math.exp(p) * (p - q) for pair in pairs for p, q in pair) / 70
        self.assertAlmostEqual(result["kl_divergence"]["value"], divergence, 10)
        self.assertLess(divergence, result["kl_divergence"]["high"])
        self.assertGreater(result["changed_routing"]["value"], 0)
        self.assertEqual(result["sweeps"], 1)
        self.assertLessEqual(result["expert_bytes"], 7 * 48 * 13056)
        self.assertLess(result["spine_bytes"], 0.8 * result["exact_spine_bytes"])

    def test_errors(self):
        arguments = ["compare", DEMO, "--text", "-", "--spine", "int8"]
        self.assert_fails([*arguments, "--memory-speed", "9G"], 2, "--drives")
        self.assert_fails(arguments, 1, "two tokens", stdin=b"a")
        self.assert_fails([*arguments, "--memory", "30M"], 1, "--context", stdin=TALE * 4)
