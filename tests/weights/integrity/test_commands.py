"""The checks of a model's files, as the commands show them."""

import json
import os
import resource
import shutil
import subprocess

from harness import TINY, Case, command
from pictures import png

ASK = ["Hi", "-n", 3, "--temperature", 0, "--effort", "none", "-q"]


def flip_bit(path, tensor):
    """Flips a bit in the first tensor whose name has that part, and keeps the file's times."""
    before = path.stat()
    data = bytearray(path.read_bytes())
    start = 8 + int.from_bytes(data[:8], "little")
    header = json.loads(data[8:start])
    begin, end = next(entry for name, entry in header.items() if tensor in name)["data_offsets"]
    data[start + (begin + end) // 2] ^= 1
    path.write_bytes(data)
    os.utime(path, ns=(before.st_atime_ns, before.st_mtime_ns))


class Commands(Case):
    def own_copy(self, name):
        self.replace(name, (self.model / name).read_bytes())
        return self.model / name

    def test_a_damaged_vision_shard_refuses_images_and_leaves_text(self):
        shard = self.own_copy("model-00014-of-000014.safetensors")
        image = self.folder / "a.png"
        image.write_bytes(png(56, 56))
        text = self.sluice("run", self.model, *ASK).stdout
        flip_bit(shard, "weight")
        self.assert_fails(["run", self.model, *ASK, "--image", image], 1, shard)
        result = self.sluice("run", self.model, *ASK)
        self.assertEqual(result.stdout, text)
        self.assertIn(b"but no images", result.stderr)
        flip_bit(shard, "weight")
        self.assertEqual(self.sluice("run", self.model, *ASK, "--image", image).stderr, b"")

    def test_damaged_drafters_are_refused_and_verified(self):
        dspark, small = self.model / "dspark", self.folder / "small"
        shutil.copytree(TINY.parent / "k3-tiny-dspark", dspark)
        shutil.copytree(TINY.parent / "families/llama", small)
        llama = TINY.parent / "families/llama"
        for model, drafter in ((self.model, dspark), (llama, small)):
            ask = ["run", model, "--ids", "5,6,7", "-n", 3, "--draft", drafter]
            self.sluice(*ask)
            flip_bit(drafter / "model.safetensors", "down_proj")
            self.assert_fails(ask, 1, drafter / "model.safetensors")
        self.assertIn(str(dspark), self.sluice("verify", self.model, status=1).stderr.decode())

    def test_verify_covers_the_tokenizer(self):
        path = self.own_copy("tiktoken.model")
        self.sluice("run", self.model, *ASK)
        before = path.stat()
        path.write_bytes(path.read_bytes().replace(b"QQ==", b"Qq==", 1))
        os.utime(path, ns=(before.st_atime_ns, before.st_mtime_ns))
        self.assert_fails(["run", self.model, *ASK], 1, path)
        report = json.loads(self.sluice("verify", self.model, "--json", status=1).stdout)
        damaged = [each["path"] for each in report["small_files"] if each["verdict"] == "damaged"]
        self.assertEqual(damaged, [str(path)])

    def test_clean_leaves_no_text_and_doctor_names_what_is_left_of_a_model(self):
        state = self.folder / "cache/sluice"
        for shard in self.model.glob("*.safetensors"):
            self.own_copy(shard.name)
        self.sluice("run", self.model, *ASK)
        self.assertTrue([*state.glob("*/prefixes/*")])
        self.assertGreater(json.loads(self.sluice("clean", "--json").stdout)["prefix_bytes"], 0)
        self.assertEqual([*state.glob("*/prefixes/*")], [])
        self.assertTrue([*state.glob("*/spine.packed")])
        shutil.rmtree(self.model)
        self.assertIn(b"sluice clean", self.sluice("doctor").stdout)
        self.assertIn(b"Freed", self.sluice("clean", self.model).stdout)
        self.assertEqual([path.name for path in state.rglob("*")], ["registry", "lock"])
        self.assert_fails(["clean", self.model], 1, "not a model")

    def test_a_low_limit_on_open_files_is_raised_before_anything_needs_it(self):
        hard = resource.getrlimit(resource.RLIMIT_NOFILE)[1]
        # With one of these limits the shards take the last descriptor, and the dump wants the next.
        for soft in range(24, 36):
            result = subprocess.run(
                command("run", self.model, *ASK, "--dump-logits", self.folder / "logits.npy"),
                capture_output=True,
                preexec_fn=lambda soft=soft: resource.setrlimit(
                    resource.RLIMIT_NOFILE, (soft, hard)
                ),
            )
            self.assertEqual((result.returncode, result.stderr), (0, b""), soft)
