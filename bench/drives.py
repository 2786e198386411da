#!/usr/bin/env python3
"""Decode from one to four drives, and with a drive that slows down. Run it under with-drives."""

import argparse
import os
import re
import shutil
import statistics
import subprocess
import sys
import tempfile
import time
from dataclasses import dataclass
from pathlib import Path

from stand_ins import BUILD, EXPERT_BYTES, PLAIN, run

# The slab has three layers of 64 experts, and a token uses 16 of each.
TOKEN_BYTES = 3 * 16 * EXPERT_BYTES
ALL_EXPERT_BYTES = 3 * 64 * EXPERT_BYTES
DECODE = ["--ids", "11", "--temperature", "0", "--expert-cache", "0", "-q", *PLAIN]


@dataclass
class Drive:
    """One of with-drives' devices, and the kernel's cap on it."""

    folder: Path

    def _throttle(self) -> tuple[Path, str]:
        cgroup = Path(os.environ["DRIVES_CGROUP"])
        number = self.folder.stat().st_dev
        device = f"{os.major(number)}:{os.minor(number)} "
        if (cgroup / "io.max").exists():
            return cgroup / "io.max", device + "rbps="
        return cgroup / "blkio.throttle.read_bps_device", device

    def rate(self) -> int:
        path, prefix = self._throttle()
        return int(re.findall(rf"^{prefix}(\d+)", path.read_text(), re.MULTILINE)[0])

    def set_rate(self, rate: int) -> None:
        path, prefix = self._throttle()
        path.write_text(f"{prefix}{rate}")


def drop_page_cache() -> None:
    os.sync()
    Path("/proc/sys/vm/drop_caches").write_text("3")


def peer_seconds(args: argparse.Namespace, model: Path) -> dict[str, float]:
    """A token's time for each peer, with its smallest cache, as it reports it."""
    peers = {
        "k3-in-c": (
            [args.k3, model, "--ids", "11", "--gen", "6", "--incremental", "--cache-gb", "0.5"],
            r"^[1-9] +\d+ +([\d.]+) ",
        ),
        "colibri": ([args.colibri, model, "--ids", "11", "--ngen", "6"], r"tokens in ([\d.]+)s$"),
    }
    settings = {"USAGE_SAVE": "0", "K3_EXPERT_GB": "0.5"}
    seconds = {}
    for name, (command, pattern) in peers.items():
        if command[0] is None:
            continue
        drop_page_cache()
        with tempfile.TemporaryDirectory() as scratch:
            output = subprocess.check_output(
                command, cwd=scratch, env=os.environ | settings, stderr=subprocess.STDOUT, text=True
            )
        # Five passes follow the prompt's.
        seconds[name] = sum(map(float, re.findall(pattern, output, re.MULTILINE))) / 5
    return seconds


def spread_shards(model: Path, drives: list[Drive], links: Path) -> None:
    """Neither peer can hold a part twice, so they get the layers' shards on the drives in turn."""
    links.mkdir()
    for file in model.iterdir():
        number = re.match(r"model-0000([2-4])-", file.name)
        drive = drives[(int(number[1]) - 2) % len(drives)] if number else drives[0]
        if drive is not drives[0]:
            file = Path(shutil.copy(file, drive.folder))
        (links / file.name).symlink_to(file)


def ladder(args: argparse.Namespace, model: Path, drives: list[Drive], scratch: Path) -> None:
    sluice, state = args.build / "sluice", ["--state-dir", scratch]
    for count in range(1, len(drives) + 1):
        used = drives[:count]
        shares = 0
        if count > 1:
            placed = run(
                sluice, "place", model, *(d.folder for d in used[1:]), *state, "-q", "--json"
            )
            shares = sum(drive["share_bytes"] for drive in placed.output["drives"])
        stats = run(sluice, "run", model, *DECODE, "-n", 17, *state, "--json").output["stats"]
        seconds = {"Sluice": stats["decode_seconds"] / stats["decode_passes"]}
        spread_shards(model, used, scratch / f"peers-{count}")
        seconds |= peer_seconds(args, scratch / f"peers-{count}")
        total = sum(drive.rate() for drive in used)
        print(
            f"{count} drives, {total / 1e6:.0f} MB/s, shares {shares / ALL_EXPERT_BYTES:.3f}:",
            *(
                f"{name} {1 / s:.2f} tokens/s ({TOKEN_BYTES / s / total:.0%});"
                for name, s in seconds.items()
            ),
            flush=True,
        )


def slowdown(args: argparse.Namespace, model: Path, drives: list[Drive], scratch: Path) -> None:
    command = [args.build / "sluice", "run", model, *DECODE, "-n", "24", "--state-dir", scratch]
    ends: list[float] = []
    rate = drives[1].rate()
    with subprocess.Popen(command, stdout=subprocess.PIPE, bufsize=0) as process:
        assert process.stdout is not None
        while piece := process.stdout.read(100):
            if piece.strip():
                ends.append(time.monotonic())
            if len(ends) == 8:
                drives[1].set_rate(rate // 4)
    total = sum(drive.rate() for drive in drives)
    drives[1].set_rate(rate)
    shares = [
        (b - ends[7], TOKEN_BYTES / (b - a) / total)
        for a, b in zip(ends[7:], ends[8:], strict=False)
    ]
    print(f"second drive cut to a quarter, {total / 1e6:.0f} MB/s left; tokens that end after")
    print(*(f"{after:.1f} s: {share:.0%};" for after, share in shares[:6]))
    print(f"later than 5 s: {statistics.harmonic_mean(s for after, s in shares if after > 5):.0%}")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("slab", type=Path)
    parser.add_argument("--build", type=Path, default=BUILD, help="the build folder")
    parser.add_argument("--k3", type=Path, help="k3-in-c's program, by its full path")
    parser.add_argument("--colibri", type=Path, help="colibri's kimi_k3, by its full path")
    args = parser.parse_args()
    drives = [Drive(Path(folder)) for folder in os.environ.get("DRIVES", "").split()]
    if len(drives) < 2:
        sys.exit("run it under bench/with-drives, with at least two drives")
    model = Path(shutil.copytree(args.slab, drives[0].folder / "slab"))
    with tempfile.TemporaryDirectory(dir="/var/tmp") as scratch:
        ladder(args, model, drives, Path(scratch))
        slowdown(args, model, drives, Path(scratch))


if __name__ == "__main__":
    main()
