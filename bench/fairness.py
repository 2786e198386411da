#!/usr/bin/env python3
"""How long a short chat takes alone, and beside requests with many choices or long prompts."""

import argparse
import contextlib
import http.client
import json
import random
import re
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from stand_ins import BUILD

Body = dict[str, Any]
ENDLESS = {"max_tokens": 4000, "ignore_eos": True}
MAX_RATIO = 5


def ids(count: int) -> list[int]:
    return [random.randrange(256) for _ in range(count)]


def loads() -> dict[str, list[Body]]:
    def prompts(*lengths: int) -> list[Body]:
        return [{"prompt": ids(length), "max_tokens": 1} for length in lengths]

    return {
        "32 choices": [{"prompt": ids(20), "n": 32, **ENDLESS}],
        "3 times 32 choices": [{"prompt": ids(20), "n": 32, **ENDLESS} for _ in range(3)],
        "64 prompts in one request": [{"prompt": [ids(200) for _ in range(64)], **ENDLESS}],
        "2 long prompts": prompts(16000, 8000),
        "5 long prompts": prompts(12000, 3000, 8000, 900, 3000),
    }


class Client:
    def __init__(self, port: int, tokens: int) -> None:
        self.port = port
        self.tokens = tokens

    def send(self, path: str, body: Body | None = None) -> http.client.HTTPConnection:
        connection = http.client.HTTPConnection("127.0.0.1", self.port, timeout=600)
        connection.request("POST" if body else "GET", path, json.dumps(body) if body else None)
        return connection

    def ask(self, path: str, body: Body | None = None) -> Any:
        with contextlib.closing(self.send(path, body)) as connection:
            return json.load(connection.getresponse())

    def is_busy(self) -> bool:
        return bool(self.ask("/status")["running"])

    def time_chat(self) -> float:
        """Each chat is new, so that the prefix cache does not answer it."""
        messages = [{"role": "user", "content": f"{random.randrange(10**4)} Hello"}]
        body = {"messages": messages, "max_tokens": self.tokens, "ignore_eos": True}
        start = time.monotonic()
        answer = self.ask("/v1/chat/completions", body)
        seconds = time.monotonic() - start
        assert "usage" in answer, answer
        return seconds

    def time_chats(self, count: int, load: list[Body]) -> list[float]:
        with contextlib.ExitStack() as connections:
            for body in load:
                connections.callback(self.send("/v1/completions", body).close)
                time.sleep(0.1)
            times = []
            for _ in range(count):
                time.sleep(random.uniform(0.1, 0.4))
                times.append(self.time_chat())
            assert not load or self.is_busy(), "the load ended too soon: ask for fewer --chats"
        while self.is_busy():
            time.sleep(0.1)
        return times


@contextlib.contextmanager
def serve(args: argparse.Namespace) -> Iterator[int]:
    with tempfile.TemporaryDirectory() as folder:
        log = Path(folder) / "log"
        flags = ["--port", "0", "--effort", "none", "--state-dir", folder, *args.flags.split()]
        with log.open("wb") as file:
            command = [args.build / "sluice", "serve", args.model, *flags]
            server = subprocess.Popen(command, stderr=file)
        try:
            while not (found := re.search(r"Listening on \S+:(\d+)", log.read_text())):
                assert server.poll() is None, log.read_text()
                time.sleep(0.1)
            yield int(found[1])
        finally:
            server.terminate()
            server.wait()


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("model", type=Path, help="a small one, with a chat format")
    parser.add_argument("--build", type=Path, default=BUILD)
    parser.add_argument("--flags", default="--threads 1 --memory 500M", help="for the server")
    parser.add_argument("--chats", type=int, default=10, help="for each line")
    parser.add_argument("--tokens", type=int, default=4, help="in the answer to each chat")
    args = parser.parse_args()
    random.seed(1)
    fair = True
    with serve(args) as port:
        client = Client(port, args.tokens)
        client.time_chats(5, [])  # These fill the expert cache.
        print(f"{'Beside':26} {'alone':>8} {'median':>16} {'slowest':>16}")
        for name, load in loads().items():
            alone = statistics.median(client.time_chats(5, []))
            times = client.time_chats(args.chats, load)
            usual, worst = statistics.median(times), max(times)
            cells = [f"{1e3 * each:5.0f} ms ({each / alone:4.1f}x)" for each in (usual, worst)]
            print(f"{name:26} {1e3 * alone:5.0f} ms", *cells, flush=True)
            fair &= worst <= MAX_RATIO * alone
    return 0 if fair else 1


if __name__ == "__main__":
    sys.exit(main())
