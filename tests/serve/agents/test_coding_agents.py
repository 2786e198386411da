"""Whole sessions of Codex and Claude Code, with the settings that docs/clients.md gives.

With SLUICE_FIRST_TOKEN_SECONDS, a slow simulated drive holds each session's first token back for at
least that long.
"""

import importlib.util
import itertools
import json
import os
import re
import socket
import subprocess
import sys
from pathlib import Path

from harness import ROOT
from PIL import Image
from serving import ServerCase, turn, until

NOTES_SERVER = Path(__file__).with_name("notes_server.py")
FIRST_TOKEN_SECONDS = float(os.environ.get("SLUICE_FIRST_TOKEN_SECONDS", 0))


def bundled(package, path):
    return Path(importlib.util.find_spec(package).origin).parent / path


def steps(*pairs):
    """A script in which each cue is answered with one call, or with a text."""
    return {
        cue: turn(step, "Done.") if isinstance(step, str) else turn("", "Next.", [step])
        for cue, step in pairs
    }


class Session(ServerCase):
    def keep_four_layers(self):
        """Three recurrent layers and one with attention take these long prompts much faster."""
        config = json.loads((self.model / "config.json").read_text())
        config["text_config"]["num_hidden_layers"] = 4
        config["text_config"]["linear_attn_config"] |= {
            "kda_layers": [1, 2, 3],
            "full_attn_layers": [4],
        }
        self.replace("config.json", json.dumps(config).encode())
        index = json.loads((self.model / "model.safetensors.index.json").read_text())
        for name in list(index["weight_map"]):
            if re.search(r"layers\.([4-9]|10)\.", name):
                del index["weight_map"][name]
        self.replace("model.safetensors.index.json", json.dumps(index).encode())

    def setUp(self):
        super().setUp()
        self.keep_four_layers()
        self.home, self.work = self.folder / "home", self.folder / "work"
        self.home.mkdir()
        self.work.mkdir()
        self.gif, self.pdf = self.work / "moving.gif", self.work / "paper.pdf"
        frames = [Image.new("RGB", (56, 28), colour) for colour in ("red", "blue")]
        frames[0].save(self.gif, save_all=True, append_images=frames[1:])
        frames[0].convert("1").save(self.pdf)
        self.notes = [sys.executable, *map(str, (NOTES_SERVER, self.gif, self.pdf))]
        # Whatever the agent wants of the network goes to a port that accepts nothing.
        closed = self.enterContext(socket.socket())
        closed.bind(("127.0.0.1", 0))
        proxy = f"http://127.0.0.1:{closed.getsockname()[1]}"
        self.variables = {"HOME": str(self.home), "PATH": os.environ["PATH"]}
        self.variables |= {"HTTP_PROXY": proxy, "HTTPS_PROXY": proxy, "NO_PROXY": "127.0.0.1"}

    def start(self, script):
        flags = ["--effort", "low"]
        if FIRST_TOKEN_SECONDS:
            # A pass reads most of the 3 x 32 experts of 9,792 bytes, which takes over 1.4 s, and
            # the first prompt has about 40,000 tokens.
            flags += [*self.slow("1M"), "--pass-rows", int(40_000 * 1.4 / FIRST_TOKEN_SECONDS)]
        self.serve(*flags, script=script)

    def settings(self, heading):
        """The first block of code under that heading of the manual, for this server."""
        section = (ROOT / "docs/clients.md").read_text().split(f"\n## {heading}\n")[1]
        block = re.search(r"```\w+\n(.*?)```", section, re.DOTALL)[1]
        return block.replace("http://127.0.0.1:8080", self.server.url)

    def agent(self, *arguments):
        result = subprocess.run(
            arguments,
            cwd=self.work,
            env=self.variables,
            stdin=subprocess.DEVNULL,
            capture_output=True,
            text=True,
        )
        self.assertEqual(result.returncode, 0, result.stdout + result.stderr + self.server.log())
        return result.stdout.strip()

    def check_requests(self, count):
        """Each request was answered at the first try, and reused the prompt before it."""
        until(lambda: self.server.log().count(" generated in ") >= count)
        log = self.server.log()
        print(log, file=sys.stderr)
        self.assertEqual(re.findall(r" /v1/\S+ (\d+): ", log), ["200"] * count)
        sizes = re.findall(r"a prompt of (\d+) tokens, (\d+) of them cached", log)
        for (earlier, _), (_, cached) in itertools.pairwise(sizes):
            self.assertGreaterEqual(int(cached), 0.95 * int(earlier))
        metrics = self.server.ask("/metrics").body.decode()
        waited = float(re.search(r"first_token_seconds_sum (\S+)", metrics)[1])
        self.assertGreaterEqual(waited, FIRST_TOKEN_SECONDS)


class Codex(Session):
    def test_a_session(self):
        command = "echo $((6 * 7))-made | tee made.txt; cat paper.pdf"
        self.start(
            steps(
                ("Make the file", ("exec_command", {"cmd": command})),
                ("42-made", ("view_image", {"path": str(self.gif)})),
                ("image 56x28", "It is red."),
                ("Find my note", ("mcp__notes__find", {"q": "foxes"})),
                ("note-about-foxes", "Found it."),
            )
        )
        config = self.settings("Codex") + "[mcp_servers.notes]\n"
        config += f"command = {json.dumps(self.notes[0])}\nargs = {json.dumps(self.notes[1:])}\n"
        (self.home / ".codex").mkdir()
        (self.home / ".codex/config.toml").write_text(config)
        codex = [bundled("codex_cli_bin", "bin/codex"), "exec", "--skip-git-repo-check"]
        # Codex's sandbox needs user namespaces, which many containers lack.
        codex += ["--sandbox", "danger-full-access"]
        self.assertEqual(self.agent(*codex, "Make the file"), "It is red.")
        self.assertEqual((self.work / "made.txt").read_text(), "42-made\n")
        self.assertEqual(self.agent(*codex, "resume", "--last", "Find my note"), "Found it.")
        self.check_requests(5)


class ClaudeCode(Session):
    def test_a_session(self):
        made = self.work / "made.txt"
        self.start(
            steps(
                ("Make the file", ("Write", {"file_path": str(made), "content": "42"})),
                ("File created", ("Read", {"file_path": str(self.pdf)})),
                ("[A PDF was sent here", ("Read", {"file_path": str(self.gif)})),
                ("image 56x28", "It is red."),
                ("Find my note", ("ToolSearch", {"query": "select:mcp__notes__find"})),
                ("Find a note.", ("mcp__notes__find", {"q": "foxes"})),
                ("note-about-foxes", "Found it."),
            )
        )
        self.variables |= re.findall(r"export (\w+)=(\S+)", self.settings("Claude Code"))
        servers = {"notes": {"command": self.notes[0], "args": self.notes[1:]}}
        claude = [bundled("claude_agent_sdk", "_bundled/claude")]
        claude += ["--mcp-config", json.dumps({"mcpServers": servers})]
        claude += ["--allowedTools", "Write,mcp__notes__find", "-p"]
        self.assertEqual(self.agent(*claude, "Make the file"), "It is red.")
        self.assertEqual(made.read_text(), "42")
        self.assertEqual(self.agent(*claude, "--continue", "Find my note"), "Found it.")
        self.check_requests(7)
