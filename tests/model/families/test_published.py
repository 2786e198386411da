"""DeepSeek V4 and Qwen's hybrids, from small checkpoints in their published forms."""

import json
import os
import shutil
from pathlib import Path

from family_case import DATA, FamilyCase
from harness import ids, read_npy

KINDS = ["deepseek_v4", "qwen3_5_moe", "qwen3_5_moe_fp8", "qwen4_exp"]
# Further checkpoints from make_published.py.
MORE = os.environ.get("SLUICE_MORE_CHECKPOINTS")


def prompt_of(model):
    return json.loads((model / "expected.json").read_text())["ids"]


class Published(FamilyCase):
    def copy(self, kind, **changes):
        """A key of `changes` goes into the text model's config, or is removed if it is None."""
        folder = self.folder / "copy"
        shutil.rmtree(folder, ignore_errors=True)
        shutil.copytree(DATA / kind, folder)
        config = json.loads((folder / "config.json").read_text())
        config.get("text_config", config).update(changes)
        (folder / "config.json").write_text(json.dumps(config))
        return folder

    def overwrite(self, folder, ending, value):
        """Sets the first integer of the tensor whose name has that ending."""
        path = folder / "model-1.safetensors"
        data = bytearray(path.read_bytes())
        start = 8 + int.from_bytes(data[:8], "little")
        [entry] = (
            each for name, each in json.loads(data[8:start]).items() if name.endswith(ending)
        )
        at = start + entry["data_offsets"][0]
        data[at : at + 8] = value.to_bytes(8, "little", signed=True)
        path.write_bytes(data)

    def test_logits_match_transformers(self):
        for model in [*(DATA / kind for kind in KINDS), *(Path(MORE).iterdir() if MORE else [])]:
            with self.subTest(model.name):
                prompt, greedy = json.loads((model / "expected.json").read_text()).values()
                result, rows = self.logits(model, prompt, len(greedy))
                self.assertEqual(result["ids"], greedy)
                self.assert_close(rows[::4], read_npy(model / "expected.npy")[1])

    def test_shares_serve_the_same_bits_and_damage_is_found(self):
        for kind in "deepseek_v4", "qwen4_exp":
            model, share = self.copy(kind), self.folder / kind
            prompt, state = prompt_of(model)[:60], ["--state-dir", self.folder / f"state-{kind}"]
            _, expected = self.logits(model, prompt, 2, *state)
            slow = ["--simulate-drive", f"{model}:20M", "--simulate-drive", f"{share}:20M"]
            self.sluice("place", model, share, *state, *slow)
            flags = [*state, *slow, "--no-prefixes", "--expert-cache", 0]
            self.assertEqual(self.logits(model, prompt, 2, *flags)[1], expected)
            self.assertTrue(list(share.rglob("shard-*")))
            self.sluice("verify", model, *state)
            shard = model / "model-1.safetensors"
            before, data = shard.stat(), bytearray(shard.read_bytes())
            data[-3000] ^= 1
            shard.write_bytes(data)
            os.utime(shard, ns=(before.st_atime_ns, before.st_mtime_ns))
            self.assertIn(shard.name, str(self.sluice("verify", model, *state, status=1)))

    def test_deepseeks_config_may_be_spelled_as_transformers_saves_it(self):
        prompt = prompt_of(DATA / "deepseek_v4")
        sparse, heavy = "compressed_sparse_attention", "heavily_compressed_attention"
        yarn = {"rope_type": "yarn", "factor": 16, "original_max_position_embeddings": 256}
        resaved = self.copy(
            "deepseek_v4",
            **dict.fromkeys(
                ["compress_ratios", "num_hash_layers", "qk_rope_head_dim", "rope_scaling"]
            ),
            layer_types=["sliding_attention", sparse, heavy, sparse],
            mlp_layer_types=["hash_moe", "moe", "moe", "moe"],
            compress_rates={sparse: 4, heavy: 128},
            partial_rotary_factor=0.25,
            rope_parameters={
                "main": {"rope_type": "default", "rope_theta": 100},
                "compress": yarn | {"rope_theta": 1600, "attention_factor": 1.0},
            },
        )
        self.assertEqual(
            self.logits(resaved, prompt, 1)[1], self.logits(DATA / "deepseek_v4", prompt, 1)[1]
        )

    def test_what_would_change_the_arithmetic_is_refused_by_name(self):
        fp8 = {"quant_method": "fp8"}
        yarn = {"rope_type": "yarn", "factor": 4}
        for kind, key, value, named in [
            ("deepseek_v4", "compress_ratios", [0, 4, 8, 4], None),
            ("deepseek_v4", "compress_ratios", [0, 4], None),
            ("deepseek_v4", "scoring_func", "softmax", None),
            ("deepseek_v4", "n_shared_experts", 2, None),
            ("deepseek_v4", "norm_topk_prob", False, None),
            ("deepseek_v4", "hc_mult", 17, None),
            ("deepseek_v4", "index_head_dim", 4, None),
            ("deepseek_v4", "quantization_config", {"quant_method": "awq"}, "quant_method"),
            ("deepseek_v4", "quantization_config", fp8 | {"fmt": "e5m2"}, "fmt"),
            (
                "deepseek_v4",
                "quantization_config",
                fp8 | {"weight_block_size": [24, 32]},
                "block_size",
            ),
            ("deepseek_v4", "quantization_config", fp8, ".scale"),
            ("deepseek_v4", "rope_scaling", yarn | {"partial_rotary_factor": 0.5}, "rotary_factor"),
            ("deepseek_v4", "rope_parameters", yarn, "ambiguous"),
            ("qwen3_5_moe", "rope_scaling", yarn, "ambiguous"),
            ("qwen3_5_moe", "attn_output_gate", False, None),
            ("qwen3_5_moe", "layer_types", ["sliding_attention"] * 4, None),
            ("qwen3_5_moe", "linear_num_key_heads", 3, None),
            ("qwen4_exp", "indexer_compress_ratio", 3, None),
            ("qwen4_exp", "output_gate_type", "tanh", None),
            ("qwen4_exp", "ple_layer_ids", [0], None),
            ("qwen4_exp", "eos_token_id", None, None),
        ]:
            self.assert_fails(["run", self.copy(kind, **{key: value}), "--ids", 1], 1, named or key)

    def test_nans_and_integers_that_point_outside_their_table_are_refused(self):
        for kind, ending, value, named in [
            ("deepseek_v4", "tid2eid", 6, "expert 6"),
            ("deepseek_v4", "tid2eid", -1, "expert -1"),
            ("deepseek_v4", "layers.1.attn.indexer.compressor.norm.weight", 0x7FC0, "NaN"),
            ("qwen4_exp", "vocab_sizes", 0, "n-gram table"),
            ("qwen4_exp", "offsets", 2**63 - 1, "n-gram table"),
        ]:
            model = self.copy(kind)
            self.overwrite(model, ending, value)
            state = self.folder / f"state{value}"
            self.assert_fails(["run", model, "--ids", ids([1, 2]), "--state-dir", state], 1, named)

    def test_an_image_is_refused_by_name(self):
        image = DATA.parents[1] / "image" / "corpus" / "image" / "alpha.png"
        model = self.with_tokenizer("qwen4_exp")
        self.assert_fails(["run", model, "What is this?", "--image", image], 1, "image")
