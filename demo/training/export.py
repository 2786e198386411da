"""Writes a trained model in K3's published layout."""

import json
from collections.abc import Iterator
from pathlib import Path

import mxfp4
import shape
import torch
from safetensors.torch import save_file
from torch import Tensor

from model import K3

FLOAT32 = ("conv1d.weight", "A_log", "dt_bias", "o_norm.weight", "e_score_correction_bias")


def published(model: K3) -> Iterator[tuple[int, str, Tensor]]:
    """Each tensor's shard, name and bytes. The model is rounded to the same values."""
    for name, tensor in model.state_dict().items():
        shard = int(name.split(".")[1]) if name.startswith("layers.") else shape.LAYERS
        name = f"language_model.{'' if name.startswith('lm_head') else 'model.'}{name}"
        scope, last = name.rsplit(".", 1)
        if last in ("w1", "w2", "w3"):
            for expert, (codes, scales) in enumerate(zip(*mxfp4.stored(tensor), strict=True)):
                yield shard, f"{scope}.experts.{expert}.{last}.weight_packed", codes
                yield shard, f"{scope}.experts.{expert}.{last}.weight_scale", scales
        elif name.endswith(FLOAT32):
            yield shard, name, tensor
        else:
            yield shard, name, tensor.copy_(tensor.bfloat16()).bfloat16()


def export(model: K3, folder: Path) -> None:
    shards: dict[str, dict[str, Tensor]] = {}
    for shard, name, tensor in published(model):
        file = f"model-{shard + 1:05}-of-{shape.LAYERS + 1:06}.safetensors"
        shards.setdefault(file, {})[name] = tensor.clone(memory_format=torch.contiguous_format)
    for file, tensors in shards.items():
        save_file(tensors, folder / file)
    size = sum(tensor.nbytes for tensors in shards.values() for tensor in tensors.values())
    places = {name: file for file, tensors in shards.items() for name in tensors}
    index = {"metadata": {"total_size": size}, "weight_map": places}
    (folder / "model.safetensors.index.json").write_text(json.dumps(index))
    (folder / "config.json").write_text(json.dumps(shape.config(), indent=2) + "\n")
