#!/usr/bin/env python3
"""Prefetch, cache hits and drafts of a trained model, on prompts for chat, code and editing.

Further flags go to `sluice run`.
"""

import argparse
import json
import subprocess
import tempfile
from pathlib import Path
from typing import Any

from stand_ins import BUILD

FUNCTION = '''def read_totals(path):
    """Returns the sum of the amounts for each name in a CSV file."""
    totals = {}
    with open(path) as file:
        for line in file:
            name, amount = line.strip().split(",")
            totals[name] = totals.get(name, 0) + float(amount)
    return totals'''
LETTER = """Dear Anna, thank you for you're letter. We arived at the farm on Monday, and the weather
has been fine since. The children spend there days by the river, and I have began to paint again."""
PROMPTS = {
    "chat": ["Tell me a story about a fox.", "Why is the sky blue, and why are sunsets red?"],
    "code": [
        "Write a Python function that merges two sorted lists.",
        "Write a C function that reverses a linked list.",
    ],
    "editing": [
        f"Rename `totals` to `sums`, and repeat the whole function:\n\n{FUNCTION}",
        f"Correct the mistakes, and repeat the whole letter:\n\n{LETTER}",
    ],
}


def totals(args: argparse.Namespace, prompts: list[str], *flags: str) -> dict[str, Any]:
    """The sums of the answers' stats, and their ids."""
    sums: dict[str, Any] = {"ids": []}
    for prompt in prompts:
        command = [args.build / "sluice", "run", args.model, prompt, "--json", "-q", "--seed", "1"]
        command += ["-n", str(args.tokens), "--temperature", args.temperature, "--effort", "none"]
        command += ["--expert-cache", args.expert_cache, "--no-prefixes", "--state-dir", args.state]
        command += ["--simulate-drive", f"{args.model}:{args.drive}", *args.further, *flags]
        result = json.loads(subprocess.check_output(command))
        sums["ids"].append(result["ids"])
        for key, value in result["stats"].items():
            if isinstance(value, int | float):
                sums[key] = sums.get(key, 0) + value
    return sums


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("model")
    parser.add_argument("--expert-cache", required=True)
    parser.add_argument("--drive", required=True, help="the simulated drive's rate")
    parser.add_argument("--draft", nargs="*", default=["copy"])
    parser.add_argument("--tokens", type=int, default=100)
    parser.add_argument("--temperature", default="0")
    parser.add_argument("--build", type=Path, default=BUILD)
    args, further = parser.parse_known_args()
    args.further = further
    with tempfile.TemporaryDirectory() as args.state:
        for kind, prompts in PROMPTS.items():
            plain = totals(args, prompts, "--draft", "off")
            blind = totals(args, prompts, "--draft", "off", "--no-prefetch")
            tokens = sum(len(each) - 1 for each in plain["ids"])
            hits, misses = plain["decode_expert_hits"], plain["decode_expert_misses"]
            seconds = plain["decode_seconds"]
            foreseen = plain["decode_prefetched_experts"] / max(misses, 1)
            wasted = plain["decode_wasted_bytes"] / max(plain["decode_expert_bytes"], 1)
            print(
                f"{kind}: {tokens / seconds:.1f} tokens/s, {hits / max(hits + misses, 1):.0%} hits."
                f" Prefetch: {foreseen:.0%} of misses, {wasted:.0%} wasted,"
                f" speed {blind['decode_seconds'] / seconds:.2f}."
            )
            for source in args.draft:
                drafted = totals(args, prompts, "--draft", source)
                assert drafted["ids"] == plain["ids"] == blind["ids"]
                speed = seconds / drafted["decode_seconds"]
                print(
                    f"  {source}: {drafted['accepted_tokens']} of {drafted['drafted_tokens']} "
                    f"drafts right in {tokens} tokens, speed {speed:.2f}.",
                    flush=True,
                )


if __name__ == "__main__":
    main()
