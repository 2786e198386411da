#!/usr/bin/env python3
"""Decode on one to three ranks, each with a network namespace, a host name and a drive of its own.

Needs Linux, root and iproute2. The drives are simulated; under with-drives they are its devices,
and the model is copied to each.
"""

import argparse
import contextlib
import json
import os
import shutil
import subprocess
import tempfile
from collections.abc import Iterator
from pathlib import Path

from stand_ins import BUILD, PLAIN

RANKS = 3
PREFIX = f"sluice{os.getpid()}-"
# In place of ssh. Its first argument is a rank's address.
AGENT = f"""#!/bin/sh
name=host${{1##*.}}; shift
exec ip netns exec {PREFIX}$name unshare --uts sh -c "hostname $name; $*"
"""


def address(rank: int) -> str:
    return f"10.0.0.{rank + 1}"


@contextlib.contextmanager
def network(rate: str) -> Iterator[None]:
    """The ranks' namespaces, and one for their switch. None has a way out."""

    def run(command: str) -> None:
        subprocess.run(command.split(), check=True)

    with contextlib.ExitStack() as stack:
        switch, *hosts = [PREFIX + "switch"] + [f"{PREFIX}host{i + 1}" for i in range(RANKS)]
        for name in switch, *hosts:
            run(f"ip netns add {name}")
            stack.callback(run, f"ip netns delete {name}")
        run(f"ip -n {switch} link add name hub up type bridge")
        for rank, host in enumerate(hosts):
            run(f"ip -n {host} link add eth0 type veth peer name port{rank} netns {switch}")
            run(f"ip -n {switch} link set port{rank} master hub up")
            run(f"ip -n {host} address add {address(rank)}/24 dev eth0")
            run(f"ip -n {host} link set eth0 up")
            run(f"ip -n {host} link set lo up")
            for name, device in [(host, "eth0"), (switch, f"port{rank}")] if rate else []:
                run(f"tc -n {name} qdisc add dev {device} root tbf rate {rate} burst 16k limit 4m")
        yield


def sent_bytes() -> int:
    show = ["ip", "-n", PREFIX + "switch", "-json", "-stats", "link", "show", "type", "veth"]
    return sum(port["stats64"]["rx"]["bytes"] for port in json.loads(subprocess.check_output(show)))


def models_of(args: argparse.Namespace) -> list[list[object]]:
    """Each rank's model, with the flags for its drive."""
    drives = os.environ.get("DRIVES", "").split()
    if not drives:
        return [[args.model, "--simulate-drive", f"{args.model}:{args.drive}"]] * RANKS
    return [[shutil.copytree(args.model, Path(drive) / "model")] for drive in drives]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("model", type=Path)
    parser.add_argument("--drive", default="200M")
    parser.add_argument("--link", default="1gbit", help="as tc takes it; empty for no limit")
    parser.add_argument("--tokens", type=int, default=17)
    args, further = parser.parse_known_args()
    flags = ["--ids", 11, "-n", args.tokens, "--seed", 1, "--ignore-eos", "--json", *PLAIN]
    flags += ["--expert-cache", 0, "--pack", "off", "--device", "cpu", *further]
    models = models_of(args)
    with tempfile.TemporaryDirectory() as folder, network(args.link):
        agent, logits = Path(folder) / "agent", Path(folder) / "logits.npy"
        agent.write_text(AGENT)
        agent.chmod(0o755)
        for count in range(1, RANKS + 1):
            words = ["mpirun", "--allow-run-as-root", "--mca", "plm_rsh_agent", agent]
            for rank in range(count):
                words += [":"] * (rank > 0) + ["-n", 1, "-H", address(rank), BUILD / "sluice"]
                words += ["run", *models[rank], *flags, "--dump-logits", logits]
                words += ["--memory", "1G" if rank else "10G", "--state-dir", f"{folder}/{rank}"]
            before = sent_bytes()
            output = subprocess.check_output([agent, address(0), *map(str, words)])
            speed = (args.tokens - 1) / json.loads(output)["stats"]["decode_seconds"]
            if count == 1:
                first_speed, first_logits = speed, logits.read_bytes()
            print(
                f"{count}: {speed:.3f} tokens/s, {speed / first_speed:.2f} times one; "
                f"{(sent_bytes() - before) / args.tokens / 1e3:.0f} KB a token over the network; "
                f"logits {'equal' if logits.read_bytes() == first_logits else 'DIFFERENT'}",
                flush=True,
            )


if __name__ == "__main__":
    main()
