import http.client
import json
import re
import signal
import socket
import subprocess
import time

from harness import TINY, Case, command

WEATHER = {"type": "object", "properties": {"city": {"type": "string"}}, "required": ["city"]}


def tag(name, text, attributes=""):
    return f"<|open|>{name}{attributes}<|sep|>{text}<|close|>{name}<|sep|>"


def turn(content, reasoning=None, calls=()):
    """What the model writes after a prompt. `calls` are a tool's name and its string arguments."""
    text = "" if reasoning is None else f"{reasoning}<|close|>think<|sep|><|open|>response<|sep|>"
    text += f"{content}<|close|>response<|sep|>"
    written = ""
    for index, (name, arguments) in enumerate(calls, 1):
        values = [tag("argument", v, f' key="{k}" type="string"') for k, v in arguments.items()]
        written += tag("call", "".join(values), f' tool="{name}" index="{index}"')
    return text + (tag("tools", written) if calls else "") + "<|close|>message<|sep|>"


# Two turns with tools. Each cue must be what stands last in its prompt.
ASKING = "Weather?"
CITIES = [{"city": 'Zürich "old"'}, {"city": "Oslo"}]
TOOL_SCRIPT = {
    ASKING: turn("Looking.", "Ask twice.", [("weather", each) for each in CITIES]),
    "snow": turn("Take a coat ☂", "Cold."),
    "Plain": turn("One, two, three."),
}


def until(condition, seconds=60):
    deadline = time.monotonic() + seconds
    while not (result := condition()):
        assert time.monotonic() < deadline, "it never happened"
        time.sleep(0.02)
    return result


def user(text):
    return [{"role": "user", "content": text}]


def events(body):
    """The data of server-sent events."""
    data = re.findall(r"^data: (.*)$", body.decode(), re.MULTILINE)
    return [each if each == "[DONE]" else json.loads(each) for each in data]


class Server:
    def __init__(self, model, log, flags):
        self.log_path = log
        with log.open("wb") as file:
            arguments = command("serve", model, "--port", 0, "--threads", 1, *flags)
            self.process = subprocess.Popen(arguments, stderr=file)
        until(lambda: "Listening" in self.log() or self.process.poll() is not None)
        assert self.process.poll() is None, self.log()
        self.port = int(re.search(r"Listening on \S+:(\d+)", self.log())[1])
        self.url = f"http://127.0.0.1:{self.port}"

    def log(self):
        return self.log_path.read_text()

    def send(self, path, body=None, headers=None, method=None):
        """Returns the connection, whose response is still to be read."""
        connection = http.client.HTTPConnection("127.0.0.1", self.port, timeout=120)
        data = json.dumps(body).encode() if isinstance(body, dict) else body
        connection.request(method or ("GET" if body is None else "POST"), path, data, headers or {})
        return connection

    def ask(self, *args, **kwargs):
        connection = self.send(*args, **kwargs)
        try:
            response = connection.getresponse()
            response.body = response.read()
            return response
        finally:
            connection.close()

    def json(self, *args, **kwargs):
        return json.loads(self.ask(*args, **kwargs).body)

    def connect(self):
        return socket.create_connection(("127.0.0.1", self.port), timeout=60)

    def raw(self, data):
        """All that comes back until the server closes."""
        with self.connect() as connection:
            connection.sendall(data)
            return b"".join(iter(lambda: connection.recv(65536), b""))

    def await_running(self, count):
        until(lambda: self.json("/status")["running"] == count)


class ServerCase(Case):
    def slow(self, rate="5M"):
        """Flags with which a token takes 0.1 s, and a prompt that needs all experts 1 s."""
        return ["--expert-cache", 0, "--draft", "off", "--simulate-drive", f"{self.model}:{rate}"]

    def serve(self, *flags, script=None, ready=True, status=0):
        """Whatever the test does, the server must end with that status, and no sanitizer's word."""
        if script:
            lines = [json.dumps({"when": when, "say": say}) for when, say in script.items()]
            (self.folder / "script.jsonl").write_text("\n".join(lines))
            flags += ("--script", self.folder / "script.jsonl")
        server = self.server = Server(self.model, self.folder / f"log{time.time_ns()}", flags)
        self.addCleanup(self.stop, server, status)
        if ready:
            until(lambda: server.ask("/health").status == 200)
        return server

    def stop(self, server, status):
        server.process.send_signal(signal.SIGTERM)
        try:
            self.assertEqual(server.process.wait(60), status, server.log())
        finally:
            server.process.kill()
        self.assertNotIn("Sanitizer", server.log())

    def serve_breakable(self, *flags, slow=None, **options):
        """Returns a function after which every pass fails."""
        shards = [path.name for path in TINY.glob("model*.safetensors")]
        for name in shards:
            self.replace(name, (TINY / name).read_bytes())
        self.serve(*(slow or self.slow()), *flags, script={"": "x" * 5000}, **options)
        return lambda: [(self.model / name).write_bytes(b"") for name in shards]
