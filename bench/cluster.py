#!/usr/bin/env python3
"""Ranks that each have a network namespace, a host name and a drive of their own.

`speed` decodes on one to three. `faults` times how soon a job ends after a rank fails.
Needs Linux, root and iproute2. The drives are simulated; under with-drives they are its devices,
and the model is copied to each.
"""

import argparse
import contextlib
import json
import os
import shutil
import signal
import subprocess
import tempfile
import time
from collections.abc import Callable, Iterator
from pathlib import Path

from stand_ins import BUILD, PLAIN

RANKS = 3
PREFIX = f"sluice{os.getpid()}-"
# In place of ssh. Its first argument is a rank's address.
AGENT = f"""#!/bin/sh
name=host${{1##*.}}; shift
exec ip netns exec {PREFIX}$name unshare --uts sh -c "hostname $name; $*"
"""
# As docs/cluster.md sets them. Or mpirun outlives the ranks, waiting for a machine that is gone.
KEEPALIVE = {"time": 5, "intvl": 2, "probes": 3}


def address(rank: int) -> str:
    return f"10.0.0.{rank + 1}"


@contextlib.contextmanager
def network(rate: str) -> Iterator[None]:
    """The ranks' namespaces, and one for their switch. None has a way out."""

    def run(command: str) -> None:
        subprocess.run(command.split(), check=True)

    def remove(name: str) -> None:
        for process in processes_on(name):
            os.kill(process, signal.SIGKILL)
        run(f"ip netns delete {name}")

    with contextlib.ExitStack() as stack:
        switch, *hosts = [PREFIX + "switch"] + [f"{PREFIX}host{i + 1}" for i in range(RANKS)]
        for name in switch, *hosts:
            run(f"ip netns add {name}")
            stack.callback(remove, name)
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


def job(folder: Path, models: list[list[object]], flags: list[object]) -> list[str]:
    """The command for one rank for each model, on the first one's host."""
    agent = folder / "agent"
    agent.write_text(AGENT)
    agent.chmod(0o755)
    words: list[object] = [agent, address(0), "mpirun", "--allow-run-as-root"]
    words += ["--mca", "plm_rsh_agent", agent]
    for name, value in KEEPALIVE.items():
        words += ["--mca", f"oob_tcp_keepalive_{name}", value]
    for rank, model in enumerate(models):
        words += [":"] * (rank > 0) + ["-n", 1, "-H", address(rank), BUILD / "sluice", "run"]
        words += [*model, "--ids", 11, "--seed", 1, "--ignore-eos", *PLAIN, *flags]
        words += ["--expert-cache", 0, "--pack", "off", "--device", "cpu"]
        words += ["--memory", "1G" if rank else "10G", "--state-dir", folder / str(rank)]
    return list(map(str, words))


def speed(folder: Path, models: list[list[object]], tokens: int, flags: list[str]) -> None:
    logits = folder / "logits.npy"
    for count in range(1, RANKS + 1):
        words = job(
            folder, models[:count], ["-n", tokens, "--json", "--dump-logits", logits, *flags]
        )
        before = sent_bytes()
        rate = (tokens - 1) / json.loads(subprocess.check_output(words))["stats"]["decode_seconds"]
        if count == 1:
            first_rate, first_logits = rate, logits.read_bytes()
        print(
            f"{count}: {rate:.3f} tokens/s, {rate / first_rate:.2f} times one; "
            f"{(sent_bytes() - before) / tokens / 1e3:.0f} KB a token over the network; "
            f"logits {'equal' if logits.read_bytes() == first_logits else 'DIFFERENT'}",
            flush=True,
        )


def processes_on(namespace: str) -> dict[int, str]:
    """Their names. MPI's helper is among them."""
    listed = subprocess.check_output(["ip", "netns", "pids", namespace], text=True).split()
    return {int(each): Path(f"/proc/{each}/comm").read_text().strip() for each in listed}


def sluices_of(rank: int) -> list[int]:
    found = processes_on(f"{PREFIX}host{rank + 1}")
    return [process for process, name in found.items() if name == "sluice"]


def signal_sluice(rank: int, fate: signal.Signals) -> None:
    os.kill(sluices_of(rank)[0], fate)


def cut_link(rank: int) -> None:
    subprocess.check_call(["ip", "-n", PREFIX + "switch", "link", "set", f"port{rank}", "down"])


def faults(folder: Path, models: list[list[object]], flags: list[str]) -> None:
    cases: list[tuple[int, str, Callable[[int], None]]] = [
        (2, "is killed", lambda rank: signal_sluice(rank, signal.SIGKILL)),
        (0, "is killed", lambda rank: signal_sluice(rank, signal.SIGKILL)),
        (1, "is stopped", lambda rank: signal_sluice(rank, signal.SIGSTOP)),
        (0, "is stopped", lambda rank: signal_sluice(rank, signal.SIGSTOP)),
        (2, "loses its link", cut_link),
    ]
    for rank, fate, cause in cases:
        words = job(folder, models, ["-n", 1000, *flags])
        with (
            (folder / "errors").open("wb") as log,
            subprocess.Popen(words, stdout=subprocess.PIPE, stderr=log) as running,
        ):
            assert running.stdout and running.stdout.read(1), "no token came"
            cause(rank)
            start = time.monotonic()
            running.wait()
            seconds = time.monotonic() - start
        errors = (folder / "errors").read_text()
        named = f"rank {rank} " in errors or f"node {address(rank)}" in errors
        time.sleep(1)
        print(
            f"Rank {rank} {fate}: exit {running.returncode} after {seconds:.1f} s; "
            f"{'named' if named else 'NOT NAMED'}; "
            f"{sum(len(sluices_of(each)) for each in range(RANKS))} ranks stay",
            flush=True,
        )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, epilog="Other flags go to `sluice run`.")
    parser.add_argument("what", choices=["speed", "faults"])
    parser.add_argument("model", type=Path)
    parser.add_argument("--drive", default="200M")
    parser.add_argument("--link", default="1gbit", help="as tc takes it; empty for no limit")
    parser.add_argument("--tokens", type=int, default=17)
    args, flags = parser.parse_known_args()
    models = models_of(args)
    with tempfile.TemporaryDirectory() as folder, network(args.link):
        if args.what == "speed":
            speed(Path(folder), models, args.tokens, flags)
        else:
            faults(Path(folder), models, flags)


if __name__ == "__main__":
    main()
