#!/usr/bin/env python3
"""Runs Sluice and llama.cpp in turns on a model in memory: a 512-token prompt, and decode.

Further flags go to `sluice bench`.
"""

import argparse
import json
import statistics
import subprocess
import sys
from typing import Any


def ask(*command: object) -> Any:
    return json.loads(subprocess.check_output([str(word) for word in command]))


def one_round(args: argparse.Namespace, further: list[str]) -> dict[str, float]:
    sizes = ["-n", args.tokens]
    command = [args.sluice, "bench", args.model, "--device", "cpu", "--threads", args.threads]
    ours = ask(*command, *sizes, "--only", "decode,prompt", "--json", "-q", *further)
    command = [args.llama_bench, "-m", args.gguf, "-t", args.threads, "--load-mode", "none"]
    results = ask(*command, *sizes, "-p", 512, "-r", 1, "-o", "json")
    theirs = {"prompt" if each["n_prompt"] else "decode": each["avg_ts"] for each in results}
    speeds = {
        "decode": 1 / ours["decode"]["seconds_per_token"],
        "prompt": 512 / ours["prompt"]["seconds"],
    }
    figures = {
        "memory GB/s": ours["machine"]["memory_bytes_per_second"] / 1e9,
        "peak GFLOP/s": ours["prompt"]["peak_flops"] / 1e9,
        "decode, of the bandwidth": ours["decode"]["share_of_limit"],
        "prompt, of the peak": ours["prompt"]["flops_per_second"] / ours["prompt"]["peak_flops"],
    }
    for part, speed in speeds.items():
        figures[f"{part} tokens/s"] = speed
        figures[f"{part} tokens/s, llama.cpp"] = theirs[part]
        figures[f"{part}, times llama.cpp"] = speed / theirs[part]
    print({name: round(value, 2) for name, value in figures.items()}, file=sys.stderr)
    return figures


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("model")
    parser.add_argument("gguf", help="the same model, converted without quantising")
    parser.add_argument("--llama-bench", default="llama-bench")
    parser.add_argument("--sluice", default="build/sluice")
    parser.add_argument("--threads", type=int, required=True)
    parser.add_argument("--tokens", type=int, default=32)
    parser.add_argument("--rounds", type=int, default=5)
    args, further = parser.parse_known_args()
    rounds = [one_round(args, further) for _ in range(args.rounds)]
    for name in rounds[0]:
        values = [each[name] for each in rounds]
        print(f"{name}: {statistics.median(values):.2f} ({min(values):.2f} to {max(values):.2f})")


if __name__ == "__main__":
    main()
