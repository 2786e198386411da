#!/usr/bin/env python3
"""The benchmarks that take more than `sluice bench`. docs/benchmarks.md says what each shows."""

import argparse
import json
import os
import random
import re
import subprocess
import sys
import tempfile
from dataclasses import dataclass
from pathlib import Path
from typing import Any

BUILD = Path(__file__).resolve().parent.parent / "build"
EXPERT_BYTES = 17_547_264
HOLLOW_TOKENS = 4
ROUTED_EXPERT = re.compile(r"layers\.(?P<layer>\d+)\..*\.experts\.(?P<expert>\d*)")
# These are tables that are read by rows, vision towers, drafters and the headers' own entry.
NOT_READ_WHOLE = re.compile(r"embed|vision|visual|mm_projector|^mtp|__metadata__")
# Every token is computed, in a pass of its own.
PLAIN = ["--draft", "off", "--no-prefixes"]


@dataclass
class Run:
    """A command's JSON, and what the kernel counted for its process."""

    output: dict[str, Any]
    peak_bytes: int
    read_bytes: int


def run(*command: object) -> Run:
    with tempfile.TemporaryFile() as output:
        process = subprocess.Popen([str(word) for word in command], stdout=output)
        os.waitid(os.P_PID, process.pid, os.WEXITED | os.WNOWAIT)
        read_bytes = int(Path(f"/proc/{process.pid}/io").read_text().split()[1])
        _, status, usage = os.wait4(process.pid, 0)
        process.returncode = os.waitstatus_to_exitcode(status)
        if process.returncode != 0:
            sys.exit(f"{command[0]} failed")
        output.seek(0)
        return Run(json.load(output), usage.ru_maxrss * 1024, read_bytes)


def read_routes(path: Path) -> list[set[tuple[int, int]]]:
    """For each token, its (layer, expert) pairs."""
    tokens = [json.loads(line)["experts"] for line in path.read_text().splitlines()[1:]]
    return [{(layer, e) for layer, chosen in enumerate(token) for e in chosen} for token in tokens]


def compare(what: str, measured: int, predicted: int) -> bool:
    verdict = "equal" if measured == predicted else "DIFFERENT"
    print(f"{what}: {measured:,} bytes, predicted {predicted:,}: {verdict}")
    return measured == predicted


def length(args: argparse.Namespace) -> bool:
    """Time, memory and reads of a prompt, and of one ten times as long, with no expert cache."""
    runs = []
    exact = True
    # The short one runs before and after, since a shared machine's speed drifts.
    for tokens in (args.tokens, 10 * args.tokens, args.tokens):
        with tempfile.TemporaryDirectory() as folder:
            routes = Path(folder) / "routes.jsonl"
            ids = ",".join(str(i * 37 % 7919) for i in range(tokens))
            flags = ["-n", 1, "--expert-cache", 0, "--dump-routes", routes, "--json", "-q", *PLAIN]
            runs.append(run(args.build / "sluice", "run", args.model, "--ids", ids, *flags))
            distinct = len(set().union(*read_routes(routes)))
        stats = runs[-1].output["stats"]
        print(f"{tokens} tokens: {stats['prefill_seconds']:.1f} s, peak {runs[-1].peak_bytes:,} B")
        exact &= compare("  experts", stats["prefill_expert_bytes"], distinct * EXPERT_BYTES)
    first, long, last = (each.output["stats"]["prefill_seconds"] for each in runs)
    growth = (runs[1].peak_bytes - runs[0].peak_bytes) / (9 * args.tokens)
    print(f"{2 * long / (first + last):.1f} times as long; {growth / 1e3:.0f} KB more a token")
    return exact


@dataclass
class Sizes:
    """What a token reads, from the shards' own headers."""

    spine: int = 0
    expert: int = 0
    layers: int = 0
    experts: int = 0


def read_sizes(model: Path) -> Sizes:
    sizes = Sizes()
    expert_bytes = 0
    layers = set()
    for shard in model.glob("*.safetensors"):
        with shard.open("rb") as file:
            header = json.loads(file.read(int.from_bytes(file.read(8), "little")))
        for name, tensor in header.items():
            if NOT_READ_WHOLE.search(name):
                continue
            shape, (begin, end) = tensor["shape"], tensor["data_offsets"]
            if routed := ROUTED_EXPERT.search(name):
                layers.add(routed["layer"])
                count = int(routed["expert"]) + 1 if routed["expert"] else shape[0]
                sizes.experts = max(sizes.experts, count)
                expert_bytes += end - begin
            elif len(shape) == 2 and tensor["dtype"] not in ("F32", "I64"):
                # K3's residuals have projections of one row, which are loaded as vectors.
                sizes.spine += 0 if "_res_proj" in name else end - begin
    sizes.layers = len(layers)
    sizes.expert = expert_bytes // (sizes.layers * sizes.experts)
    return sizes


def write_routes(path: Path, model: Path, sizes: Sizes, prompt_tokens: int) -> None:
    """Each generated token gets experts that no other token uses, so that none is in the cache."""
    config = json.loads((model / "config.json").read_text())
    config = config.get("text_config", config)
    top_k = config.get("num_experts_per_tok") or config["num_experts_per_token"]
    fresh = (HOLLOW_TOKENS - 1) * top_k
    rng = random.Random(0)
    tokens = [
        [rng.sample(range(fresh, sizes.experts), top_k) for _ in range(sizes.layers)]
        for _ in range(prompt_tokens)
    ]
    tokens += [[list(range(e, e + top_k))] * sizes.layers for e in range(0, fresh, top_k)]
    lines = [
        {"layers": sizes.layers, "experts": sizes.experts, "top_k": top_k},
        *({"experts": token} for token in tokens),
    ]
    path.write_text("".join(json.dumps(line) + "\n" for line in lines))


def hollow(args: argparse.Namespace) -> bool:
    """A prompt at a model's full size in 16 GB, with forced routes, against predicted reads."""
    sizes = read_sizes(args.model)
    with tempfile.TemporaryDirectory() as folder:
        path = args.routes or Path(folder) / "routes.jsonl"
        prompt = ["What is the capital of France?"]
        if not args.routes:
            ids = range(11, 400, 17)
            prompt = ["--ids", ",".join(map(str, ids))]
            write_routes(path, args.model, sizes, len(ids))
        flags = ["--memory", "16G", "-n", HOLLOW_TOKENS, "--force-routes", path, "--json"]
        # Packed, resident blocks have other sizes than streamed ones, and a new plan may swap one.
        flags += ["--pack", "off", "--no-prefetch", *PLAIN]
        result = run(args.build / "sluice", "run", args.model, *prompt, "--seed", 0, *flags)
        routes = read_routes(path)
    stats = result.output["stats"]
    in_prompt = len(set().union(*routes[: stats["prompt_tokens"]]))
    passes = stats["decode_passes"]
    streamed = stats["spine_streamed_bytes"]
    to_first_token = stats["load_spine_bytes"] + stats["prefill_spine_bytes"]
    # The prompt's memory goes to the spine afterwards, which reads those blocks once more.
    gained = sizes.spine - streamed - stats["load_spine_bytes"]
    print(f"{stats['prompt_tokens']} prompt tokens; opened in {stats['open_seconds']:.2f} s")
    print(f"peak memory {result.peak_bytes:,} bytes; the kernel counted {result.read_bytes:,} read")
    checks = [
        ("prompt's experts", stats["prefill_expert_bytes"], in_prompt * sizes.expert),
        ("decode's experts", stats["decode_expert_bytes"], passes * len(routes[0]) * sizes.expert),
        ("spine to first token", to_first_token, sizes.spine),
        ("decode's spine", stats["decode_spine_bytes"], passes * streamed + gained),
    ]
    equal = [compare(*check) for check in checks]
    return all(equal) and result.peak_bytes <= 16e9


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--build", type=Path, default=BUILD, help="the build folder")
    commands = parser.add_subparsers(required=True)
    parsers = {}
    for benchmark in (length, hollow):
        parsers[benchmark] = commands.add_parser(benchmark.__name__, help=benchmark.__doc__)
        parsers[benchmark].add_argument("model", type=Path)
        parsers[benchmark].set_defaults(benchmark=benchmark)
    parsers[length].add_argument("--tokens", type=int, default=1000)
    parsers[hollow].add_argument(
        "routes", type=Path, nargs="?", help="real routes for a chat prompt (default: random ones)"
    )
    args = parser.parse_args()
    return 0 if args.benchmark(args) else 1


if __name__ == "__main__":
    sys.exit(main())
