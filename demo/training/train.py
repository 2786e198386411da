#!/usr/bin/env python3
"""Trains the demo model on the rows that prepare.py has made, and writes it beside them."""

import argparse
import time
from pathlib import Path

import numpy as np
import torch
from export import export
from safetensors.torch import save_file
from shape import PAD
from torch import Tensor

from model import K3

PEAK_RATE = 4e-3
CHECKED_POSITIONS = 48


def loss_of(model: K3, rows: Tensor) -> Tensor:
    with torch.autocast(rows.device.type, torch.bfloat16, enabled=rows.is_cuda):
        logits = model(rows[:, :-1])
    return torch.nn.functional.cross_entropy(
        logits.flatten(0, 1).float(), rows[:, 1:].flatten(), ignore_index=PAD
    )


@torch.no_grad()
def test_loss(model: K3, rows: Tensor) -> float:
    model.eval()
    return float(torch.stack([loss_of(model, part) for part in rows.split(128)]).mean())


def train(model: K3, rows: Tensor, held_out: Tensor, args: argparse.Namespace) -> None:
    """The rate rises briefly and then falls to zero, by steps or by time, whichever ends first."""
    matrices = [each for each in model.parameters() if each.ndim > 1]
    vectors = [each for each in model.parameters() if each.ndim == 1]
    groups = [{"params": matrices, "weight_decay": 0.15}, {"params": vectors, "weight_decay": 0}]
    optimizer = torch.optim.AdamW(groups, betas=(0.9, 0.98), fused=True)
    order = torch.cat([torch.randperm(len(rows)) for _ in range(args.epochs)]).to(rows.device)
    batches, start = order.split(args.batch), time.monotonic()
    for step, batch in enumerate(batches):
        done = max(step / len(batches), (time.monotonic() - start) / args.seconds)
        if done >= 1:
            break
        for group in optimizer.param_groups:
            group["lr"] = PEAK_RATE * min((step + 1) / 100, 1, 1.5 * (1 - done))
        loss = loss_of(model.train(), rows[batch])
        optimizer.zero_grad()
        loss.backward()
        torch.nn.utils.clip_grad_norm_(model.parameters(), 1, error_if_nonfinite=step % 100 == 0)
        optimizer.step()
        if step % 200 == 0:
            print(f"step {step}, {done:.0%}: {loss:.3f}, held out {test_loss(model, held_out):.3f}")
    print(f"{step} steps of {len(batches)} in {time.monotonic() - start:.0f} s")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--epochs", type=int, default=4)
    parser.add_argument("--batch", type=int, default=64)
    parser.add_argument("--seconds", type=float, default=500)
    args = parser.parse_args()
    torch.manual_seed(0)
    torch.backends.cuda.matmul.allow_tf32 = True
    device = "cuda" if torch.cuda.is_available() else "cpu"
    data = np.load(args.folder / "rows.npz")
    rows, held_out = (torch.tensor(data[key].astype("int64")).to(device) for key in data)
    model = K3().to(device)
    train(model, rows, held_out, args)
    export(model.cpu(), args.folder)
    ids = held_out[-1, :CHECKED_POSITIONS].cpu()
    with torch.no_grad():
        logits = model.eval()(ids[None])[0]
    save_file({"tokens": ids.int(), "logits": logits}, args.folder / "expected.safetensors")
    print(f"As stored, held out: {test_loss(model.to(device), held_out):.3f}")


if __name__ == "__main__":
    main()
