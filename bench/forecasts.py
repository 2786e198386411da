#!/usr/bin/env python3
"""Sets `sluice plan` beside `sluice bench`, on the rates that the latter has just measured.

Further flags go to both. Without a model, give --rig and --memory; with a GPU, --gpu-memory.
"""

import argparse
import json
import subprocess
from typing import Any


def ask(*command: object) -> dict[str, Any]:
    result: dict[str, Any] = json.loads(subprocess.check_output([*map(str, command), "--json"]))
    return result


def flags_of(measured: dict[str, Any]) -> list[object]:
    machine = measured["machine"]
    flags: list[object] = ["--memory-speed", int(machine["memory_bytes_per_second"])]
    flags += ["--gflops", machine["peak_flops"] / 1e9]
    if gpu := measured.get("gpu"):
        flags += ["--gpu-speed", int(gpu["memory_bytes_per_second"])]
        flags += ["--link-speed", int(gpu["link_bytes_per_second"])]
        flags += ["--gpu-tflops", gpu["flops"] / 1e12]
    return flags


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--sluice", default="build/sluice")
    parser.add_argument("--model")
    parser.add_argument("--rig")
    parser.add_argument("--memory", default="16G")
    parser.add_argument("--prompt-tokens", default="256")
    args, shared = parser.parse_known_args()
    shared += ["--memory", args.memory, "--prompt-tokens", args.prompt_tokens]
    shared += [args.model] if args.model else []
    rig = (
        ["--rig", args.rig, "--warm", 200, "-n", 96, "--only", "decode,prompt"] if args.rig else []
    )
    measured = ask(args.sluice, "bench", *shared, *rig, "-q")
    print(*flags_of(measured))
    drives = args.rig or int(measured["disk"]["drive_bytes_per_second"])
    plan = [args.sluice, "plan", *shared, *flags_of(measured), "--drives", drives, "--context", 32]
    usual = ask(*plan)
    rows = {
        "a token": (
            measured["decode"]["seconds_per_token"],
            1 / usual["decode"]["tokens_per_second"],
        ),
        "the prompt": (measured["prompt"]["seconds"], usual["prompts"][0]["seconds"]),
    }
    if args.model:
        speed = ask(*plan, "--expert-cache", 0)["decode"]["tokens_per_second"]
        rows["a token from disk"] = (measured["disk"]["seconds_per_token"], 1 / speed)
    for name, (seconds, predicted) in rows.items():
        print(
            f"{name}: {seconds:.3f} s, predicted {predicted:.3f} ({predicted / seconds - 1:+.0%})"
        )


if __name__ == "__main__":
    main()
