"""Stand-ins, the rig and the plan for other families than K3."""

import itertools
import json
import math
import os
from pathlib import Path

from family_case import DATA, FamilyCase
from harness import ROOT

FAMILIES = Path(os.environ.get("SLUICE_REFERENCE_DIR", ROOT.parent / "shared")) / "families"
MACHINE = ["--memory-speed", "80G", "--gflops", 500, "--memory", "16G", "--drives", "7G"]
FP8 = {"quant_method": "fp8", "fmt": "e4m3", "activation_scheme": "dynamic"}
# Each has its folder, its table, what its config lacks, and its published size.
EDITIONS = [
    ("deepseek-v4-flash", "tensors.tsv", {}, 166_878_536_440),
    ("qwen3.6", "tensors.tsv", {}, 71_903_645_408),
    ("qwen3.6", "tensors-fp8.tsv", {"quantization_config": FP8}, 37_454_789_472),
    ("qwen3.8-flash-next", "tensors.tsv", {}, 185_502_232_570),
    ("qwen3.8-flash-next", "tensors-bf16.tsv", {"quantization_config": None}, 359_999_963_128),
]


def numbers_in(ranges):
    """Expands a list such as 0..2,4 or 2..42/2."""
    for each in ranges.split(","):
        span, _, step = each.partition("/")
        first, _, last = span.partition("..")
        yield from range(int(first), int(last or first) + 1, int(step or 1))


def read_table(path):
    tensors = {}
    for line in path.read_text().splitlines()[1:]:
        name, dtype, shape, _, where = line.split("\t")
        ranges = dict(each.split("=") for each in where.split() if each != "-")
        for values in itertools.product(*map(numbers_in, ranges.values())):
            tensors[name.format(**dict(zip(ranges, values, strict=True)))] = dtype, shape
    return tensors


def read_headers(folder):
    entries = {}
    for path in folder.glob("*.safetensors"):
        with path.open("rb") as file:
            entries |= json.loads(file.read(int.from_bytes(file.read(8), "little")))
    return entries


class StandIns(FamilyCase):
    def test_a_hollow_checkpoint_has_the_published_tensors(self):
        if not FAMILIES.exists() and not os.environ.get("SLUICE_REQUIRE_REFERENCE"):
            self.skipTest(f"no reference folder at {FAMILIES}")
        source, hollow = self.folder / "source", self.folder / "hollow"
        source.mkdir()
        for family, table, lacking, total in EDITIONS:
            with self.subTest(family=family, table=table):
                config = json.loads((FAMILIES / family / "config.json").read_text())
                (source / "config.json").write_text(json.dumps(config | lacking))
                self.sluice("synth", "hollow", hollow, "--from", source)
                entries = read_headers(hollow)
                found = {
                    n: (e["dtype"], "x".join(map(str, e["shape"]))) for n, e in entries.items()
                }
                self.assertEqual(
                    sorted(found.items() ^ read_table(FAMILIES / family / table).items())[:8], []
                )
                spans = (each["data_offsets"] for each in entries.values())
                self.assertEqual(sum(end - begin for begin, end in spans), total)
                plan = json.loads(self.sluice("plan", source, *MACHINE, "--json").stdout)
                self.assertGreaterEqual(plan["file_bytes"], total)

    def test_a_slab_a_hollow_checkpoint_a_rig_and_a_plan_come_from_any_config(self):
        others = [DATA / kind for kind in ("deepseek_v4", "qwen3_5_moe", "qwen4_exp")]
        for source in DATA.parent / "k31-tiny", *others:
            with self.subTest(source.name):
                for kind in "slab", "hollow":
                    folder = self.folder / f"{kind}-{source.name}"
                    self.sluice("synth", kind, folder, "--from", source)
                    _, rows = self.logits(folder, list(range(3, 60)), 2)
                    self.assertTrue(all(math.isfinite(value) for value in rows[-1]))
                    self.assertEqual(len(set(rows[-1])) > 1, kind == "slab")
                self.assertIn(b"tokens/s", self.sluice("plan", source, *MACHINE).stdout)
        # The rig's checksums would fail, with a warning, if its experts were not all alike.
        flags = ["--only", "decode", "-n", 3, "--expert-cache", 0, "--memory", "500M", "--json"]
        result = self.sluice("bench", "--rig", "1G,1G", "--from", others[-1], "--layers", 3, *flags)
        self.assertEqual(json.loads(result.stdout)["rig"]["layers"], 3)
        self.assertNotIn(b"warning", result.stderr)
