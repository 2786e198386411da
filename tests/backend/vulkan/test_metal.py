"""Every shader translates to Metal's language, within Apple's limits and without slow helpers."""

import math
import os
import re
import subprocess
import tempfile
import unittest
from pathlib import Path

SIZES = {"float": 4, "uint": 4, "uint2": 8, "float4": 16}


class Metal(unittest.TestCase):
    @classmethod
    def setUpClass(cls):
        cls.spirv, cls.metal = {}, {}
        with tempfile.TemporaryDirectory() as folder:
            subprocess.run([os.environ["DUMP_SHADERS"]], cwd=folder, check=True)
            for path in Path(folder).iterdir():
                subprocess.run(["spirv-val", "--target-env", "vulkan1.2", path], check=True)
                cls.spirv[path.stem] = subprocess.check_output(["spirv-dis", path], text=True)
                cls.metal[path.stem] = subprocess.check_output(
                    ["spirv-cross", "--msl", "--msl-version", "30000", path], text=True
                )

    def assert_none_has(self, texts, pattern):
        self.assertGreater(len(texts), 20)
        self.assertEqual([name for name, text in texts.items() if re.search(pattern, text)], [])

    def test_no_helper_is_left_unoptimised(self):
        self.assert_none_has(self.metal, r"optnone|spvF(Add|Sub|Mul)")

    def test_all_arithmetic_is_fma_that_no_driver_may_rewrite(self):
        self.assert_none_has(self.spirv, r"OpF(Add|Sub|Mul)\b|OpDot|OpVectorTimesScalar")
        for name, text in self.spirv.items():
            marked = re.findall(r"OpDecorate (%\w+) NoContraction", text)
            self.assertEqual(marked, re.findall(r"(%\w+) = OpExtInst \S+ \S+ Fma", text), name)
        self.assertIn("fma(", self.metal["Tile64"])

    def test_loops_over_registers_are_unrolled(self):
        self.assert_none_has(self.spirv, r"OpLoopMerge .* Unroll")
        self.assert_none_has(self.spirv, r"OpVariable \S+ (Function|Private)")

    def test_none_depends_on_the_size_of_a_subgroup(self):
        self.assert_none_has(self.spirv, r"GroupNonUniform|Subgroup")

    def test_workgroups_are_within_apples_limits(self):
        most = 0
        for name, text in self.metal.items():
            threads = re.search(r"LocalSize (\d+) (\d+) (\d+)", self.spirv[name]).groups()
            self.assertLessEqual(math.prod(map(int, threads)), 256, name)
            arrays = re.findall(r"^\s*threadgroup (\w+) \w+\[(\d+)\];", text, re.M)
            arrays += re.findall(r"^\s*threadgroup spvUnsafeArray<(\w+), (\d+)>", text, re.M)
            most = max(most, sum(SIZES[kind] * int(count) for kind, count in arrays))
        self.assertTrue(16384 < most <= 32768, most)
