"""Run by `./dev arm`, which builds what it needs."""

import array
import json
import subprocess
import unittest

from harness import GOLDEN, ROOT, TINY, golden_floats

PROGRAM = "tests/cross/logit_bits"
EMULATED = ["qemu-aarch64", "-cpu", "cortex-a72", "-L", ROOT / "build/arm-root"]


class Arm(unittest.TestCase):
    def logits(self, model, spine, prompt):
        arguments = [model, spine, *map(str, prompt)]
        here, there = (
            subprocess.run([*program, *arguments], capture_output=True, check=True)
            for program in ([ROOT / "build" / PROGRAM], [*EMULATED, ROOT / "build/arm" / PROGRAM])
        )
        self.assertIn(b"neon", there.stderr)
        self.assertTrue(here.stdout and here.stdout == there.stdout, f"{model}, {spine}")
        return array.array("f", there.stdout)

    def test_the_golden_logits_have_the_same_bits(self):
        for i, prompt in enumerate(GOLDEN):
            logits = self.logits(TINY, "exact", prompt["tokens"])
            pairs = zip(logits, golden_floats(f"p{i}.logits"), strict=False)
            self.assertLess(max(abs(a - b) for a, b in pairs), 1e-3)

    def test_so_have_other_families_and_the_int8_spine(self):
        exact = ["qwen3_moe", "kimi_linear", "deepseek_v4", "qwen4_exp"]
        for family, spine in [("llama", "int8"), *((each, "exact") for each in exact)]:
            model = TINY.parent / "families" / family
            self.logits(model, spine, json.loads((model / "expected.json").read_text())["ids"])
