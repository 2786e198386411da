#!/usr/bin/env python3
"""Times Sluice's tokenizer beside tiktoken on the same text, and checks that the ids are equal.

Sluice is timed as a whole process, less the start-up that an empty input shows, so its figure
includes reading JSON and printing ids. tiktoken is timed on `encode_ordinary` alone. Both use one
thread. Needs `pip install tiktoken`.
"""

import argparse
import base64
import json
import subprocess
import sys
import sysconfig
import tempfile
import time
from collections.abc import Iterator
from pathlib import Path

import tiktoken

UPPER = r"[\p{Lu}\p{Lt}\p{Lm}\p{Lo}\p{M}&&[^\p{Han}]]"
LOWER = r"[\p{Ll}\p{Lm}\p{Lo}\p{M}&&[^\p{Han}]]"
LEAD = r"[^\r\n\p{L}\p{N}]"
CONTRACTION = r"(?i:'s|'t|'re|'ve|'m|'ll|'d)"
PATTERN = "|".join(
    [
        r"[\p{Han}]+",
        f"{LEAD}?{UPPER}*{LOWER}+{CONTRACTION}?",
        f"{LEAD}?{UPPER}+{LOWER}*{CONTRACTION}?",
        r"\p{N}{1,3}",
        r" ?[^\s\p{L}\p{N}]+[\r\n]*",
        r"\s*[\r\n]+",
        r"\s+(?!\S)",
        r"\s+",
    ]
)

DEFAULT_BYTES = 5_000_000
# Kimi's tokenizer may cut a longer text, which plain tiktoken does not do.
MAX_TEXT_CHARS = 25_000


def standard_library() -> Iterator[str]:
    """Yields this Python's own source files, up to about DEFAULT_BYTES."""
    total = 0
    for path in sorted(Path(sysconfig.get_path("stdlib")).rglob("*.py")):
        if total >= DEFAULT_BYTES:
            return
        if "site-packages" not in path.parts:
            total += path.stat().st_size
            yield read_text(path)


def read_text(path: Path) -> str:
    return path.read_bytes().decode(errors="replace")


def load_tiktoken(folder: Path) -> tiktoken.Encoding:
    fields = (folder / "tiktoken.model").read_text(encoding="utf-8-sig").split()
    ranks = {base64.b64decode(fields[i]): int(fields[i + 1]) for i in range(0, len(fields), 2)}
    return tiktoken.Encoding("kimi", pat_str=PATTERN, mergeable_ranks=ranks, special_tokens={})


def run_tiktoken(encoding: tiktoken.Encoding, texts: list[str]) -> tuple[float, list[list[int]]]:
    start = time.perf_counter()
    ids = [encoding.encode_ordinary(text) for text in texts]
    return time.perf_counter() - start, ids


def run_sluice(binary: Path, folder: Path, texts: list[str]) -> tuple[float, list[list[int]]]:
    # Files rather than pipes, so that this script's own speed stays out of the time.
    with tempfile.TemporaryFile() as source, tempfile.TemporaryFile() as sink:
        source.writelines(
            json.dumps({"text": t}, ensure_ascii=False).encode() + b"\n" for t in texts
        )
        source.seek(0)
        command = [str(binary.resolve()), "tokenize", str(folder), "--jsonl"]
        start = time.perf_counter()
        subprocess.run(command, stdin=source, stdout=sink, check=True)
        seconds = time.perf_counter() - start
        sink.seek(0)
        return seconds, [json.loads(line)["ids"] for line in sink]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("sluice", type=Path, help="the sluice binary")
    parser.add_argument("tokenizer", type=Path, help="the folder that holds tiktoken.model")
    parser.add_argument("files", type=Path, nargs="*", help="default: Python's standard library")
    parser.add_argument("--repeats", type=int, default=5, help="the best run of each counts")
    args = parser.parse_args()

    files = map(read_text, args.files) if args.files else standard_library()
    texts = [f[i : i + MAX_TEXT_CHARS] for f in files for i in range(0, len(f), MAX_TEXT_CHARS)]
    encoding = load_tiktoken(args.tokenizer)

    start_up = ours = theirs = float("inf")
    for _ in range(max(args.repeats, 1)):
        start_up = min(start_up, run_sluice(args.sluice, args.tokenizer, [])[0])
        our_seconds, our_ids = run_sluice(args.sluice, args.tokenizer, texts)
        their_seconds, their_ids = run_tiktoken(encoding, texts)
        ours, theirs = min(ours, our_seconds), min(theirs, their_seconds)
        for text, a, b in zip(texts, our_ids, their_ids, strict=True):
            if a != b:
                sys.exit(f"The ids differ for the text that starts {text[:60]!r}.")

    ours -= start_up
    if ours < start_up / 4:
        sys.exit("The ids are equal, but this is too little text to time. Give a few MB.")
    megabytes = sum(len(text.encode()) for text in texts) / 1e6
    print(f"{megabytes:.1f} MB, {sum(map(len, our_ids)):,} tokens, equal ids")
    print(f"sluice    {megabytes / ours:6.1f} MB/s  (after {start_up * 1e3:.0f} ms of start-up)")
    print(f"tiktoken  {megabytes / theirs:6.1f} MB/s  (version {tiktoken.__version__})")
    print(f"ratio     {theirs / ours:6.1f}")


if __name__ == "__main__":
    main()
