#!/usr/bin/env python3
"""Many clients that hang up at random: the answers, the memory, and how fast /health stays."""

import argparse
import http.client
import json
import random
import re
import statistics
import subprocess
import sys
import tempfile
import threading
import time
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from stand_ins import BUILD

# Whatever holds an answer's text, streamed or whole. The other events of Responses repeat it.
TEXT = r'"(?:content|text)":("(?:[^"\\]|\\.)*")'
DELTA = r'"delta":("(?:[^"\\]|\\.)*")'


@dataclass
class Question:
    path: str
    body: dict[str, Any]
    answer: str = ""


def question(number: int) -> Question:
    chance = random.Random(number)
    text = f"{'A shared beginning. ' * chance.randrange(3)}Question {number}"
    length = chance.randrange(4, 24)
    messages = [{"role": "user", "content": text}]
    forms: list[tuple[str, dict[str, Any]]] = [
        ("/v1/completions", {"prompt": text}),
        ("/v1/chat/completions", {"messages": messages, "reasoning_effort": "none"}),
        ("/v1/messages", {"messages": messages}),
        ("/v1/responses", {"input": text, "reasoning": {"effort": "none"}}),
    ]
    path, body = forms[number % len(forms)]
    limits = {"max_tokens": length, "max_output_tokens": length}
    return Question(path, {**body, **limits, "seed": number})


def get(port: int, path: str) -> bytes:
    connection = http.client.HTTPConnection("127.0.0.1", port)
    try:
        connection.request("GET", path)
        return connection.getresponse().read()
    finally:
        connection.close()


class Crowd:
    def __init__(self, port: int, cases: int) -> None:
        """Asks each question alone, for its right answer."""
        self.port = port
        self.questions = [question(number) for number in range(cases)]
        for each in self.questions:
            each.answer = self.ask(each, stream=False)
        assert len({each.answer for each in self.questions}) > cases / 2
        self.answered = self.hung_up = 0
        self.faults: list[str] = []

    def send(self, path: str, body: dict[str, Any]) -> http.client.HTTPConnection:
        connection = http.client.HTTPConnection("127.0.0.1", self.port, timeout=300)
        connection.request("POST", path, json.dumps(body))
        return connection

    def ask(self, asked: Question, stream: bool) -> str:
        connection = self.send(asked.path, {**asked.body, "stream": stream})
        try:
            data = connection.getresponse().read().decode()
        finally:
            connection.close()
        assert '"error":{' not in data, data
        pattern = DELTA if stream and asked.path == "/v1/responses" else TEXT
        return "".join(map(json.loads, re.findall(pattern, data)))

    def hang_up(self, asked: Question, chance: random.Random) -> None:
        body = {**asked.body, "stream": chance.random() < 0.5}
        if "prompt" in body:  # One that was never seen, so that a prompt is cut.
            body["prompt"] = chance.randbytes(chance.randrange(1, 100)).hex()
        connection = self.send(asked.path, body)
        time.sleep(chance.expovariate(3) * chance.randrange(2))
        connection.close()

    def act(self, seed: int, go_on: Callable[[], bool]) -> None:
        chance = random.Random(seed)
        while go_on() and not self.faults:
            asked = chance.choice(self.questions)
            try:
                if chance.random() < 0.5:
                    self.hang_up(asked, chance)
                    self.hung_up += 1
                else:
                    answer = self.ask(asked, stream=chance.random() < 0.5)
                    assert answer == asked.answer, f"{asked} got {answer!r}"
                    self.answered += 1
            except (AssertionError, OSError, http.client.HTTPException) as fault:
                self.faults.append(repr(fault))

    def run(self, clients: int, go_on: Callable[[], bool]) -> None:
        threads = [threading.Thread(target=self.act, args=(i, go_on)) for i in range(clients)]
        for thread in threads:
            thread.start()
        for thread in threads:
            thread.join()


def watch(port: int, go_on: Callable[[], bool], waits: list[float], sizes: list[int]) -> None:
    while go_on():
        start = time.monotonic()
        get(port, "/health")
        waits.append(time.monotonic() - start)
        sizes.append(json.loads(get(port, "/status"))["memory_bytes"])
        time.sleep(0.1)


def soak(port: int, args: argparse.Namespace) -> bool:
    crowd = Crowd(port, cases=64)
    end = time.monotonic() + args.seconds
    waits: list[float] = []
    sizes: list[int] = []

    def go_on() -> bool:
        return time.monotonic() < end and not crowd.faults

    watcher = threading.Thread(target=watch, args=(port, go_on, waits, sizes))
    watcher.start()
    crowd.run(args.clients, go_on)
    watcher.join()
    print(f"{crowd.answered} answers, {crowd.hung_up} hang-ups, faults: {crowd.faults}")
    usual, worst = 1e3 * statistics.median(waits), 1e3 * max(waits)
    print(f"/health, {len(waits)} times: median {usual:.1f} ms, slowest {worst:.0f} ms")
    fifth = len(sizes) // 5
    medians = [statistics.median(sizes[i * fifth : (i + 1) * fifth]) / 1e6 for i in range(5)]
    print("Memory in each fifth of the time, MB:", ", ".join(f"{each:.1f}" for each in medians))
    return not crowd.faults


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("model", type=Path, help="a small one, with a tokenizer")
    parser.add_argument("--build", type=Path, default=BUILD)
    parser.add_argument("--clients", type=int, default=32)
    parser.add_argument("--seconds", type=float, default=600)
    args = parser.parse_args()
    with tempfile.TemporaryDirectory() as folder:
        log = Path(folder) / "log"
        # Small caps, so that the caches are full early, and what grows after that is a leak.
        flags = ["--prefix-memory", "20M", "--prefix-disk", "50M", "--state-dir", folder]
        with log.open("wb") as file:
            command = [args.build / "sluice", "serve", args.model, "--port", "0", *flags]
            server = subprocess.Popen(command, stderr=file)
        try:
            while not (found := re.search(r"Listening on \S+:(\d+)", log.read_text())):
                assert server.poll() is None, log.read_text()
                time.sleep(0.1)
            sound = soak(int(found[1]), args)
        finally:
            server.terminate()
        if server.wait() != 0:
            print(log.read_text()[-5000:])
        return 0 if sound and server.returncode == 0 else 1


if __name__ == "__main__":
    sys.exit(main())
