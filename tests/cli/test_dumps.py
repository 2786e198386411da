"""Whatever a command is told to write, it loses none of the user's files."""

import contextlib
import json
import os
import shutil
import struct
import subprocess
import unittest

from batches import completion, jsonl
from harness import TINY, Case, command, read_npy
from pictures import png

FLAGS = ["--dump-logits", "--dump-routes"]
SHARD = "model-00002-of-000014.safetensors"


class Dumps(Case):
    def setUp(self):
        super().setUp()
        # Copies, so that a failing test cannot damage the files that the links point to.
        for link in self.model.iterdir():
            self.replace(link.name, link.read_bytes())
        self.run_ids = ["run", self.model, "--ids", "1,2", "-n", 1, "-q"]

    def file(self, name, contents):
        path = self.folder / name
        path.parent.mkdir(exist_ok=True)
        path.write_bytes(contents)
        return path

    def assert_kept(self, path, args, part, status=2, **streams):
        before = path.read_bytes()
        result = subprocess.run(command(*args), capture_output=True, **streams)
        self.assertEqual(path.read_bytes(), before, args)
        self.assertEqual(result.returncode, status, result.stderr)
        self.assertIn(part, result.stderr.decode())

    def spellings(self, path):
        soft, hard = self.folder / "soft", self.folder / "hard"
        soft.unlink(missing_ok=True)
        hard.unlink(missing_ok=True)
        soft.symlink_to(path)
        os.link(path, hard)
        return [path, soft, hard]

    def test_no_input_is_replaced(self):
        routes = self.folder / "routes"
        self.sluice(*self.run_ids, "--dump-routes", routes)
        prompt = self.file("prompt", b"Hi")
        run = ["run", self.model, "-n", 1]
        for path, args in [
            (prompt, [*run, "--prompt-file"]),
            (self.file("schema", b"{}"), [*run, "Hi", "--json-schema"]),
            (self.file("config", b"threads = 1"), [*run, "Hi", "--config"]),
            (routes, [*run, "Hi", "--force-routes"]),
        ]:
            for flag, name in zip([*FLAGS, FLAGS[0]], self.spellings(path), strict=True):
                self.assert_kept(path, [*args, path, flag, name], "an input of this run")
        for name in (prompt, "/dev/stdin"):
            with prompt.open() as stdin:
                self.assert_kept(prompt, [*run, FLAGS[1], name], "standard input", stdin=stdin)
        with prompt.open() as held:
            args = [*self.run_ids, FLAGS[1], f"/dev/fd/{held.fileno()}"]
            self.assert_kept(prompt, args, "for reading", pass_fds=[held.fileno()])

    def test_an_image_is_not_replaced(self):
        image = self.file("image.png", png(28, 28))
        args = ["run", self.model, "Hi", "-n", 1, "--image", image, FLAGS[0], image]
        self.assert_kept(image, args, "an input of this run")

    def test_no_file_of_a_model_is_replaced(self):
        # One file lies where Hugging Face's cache has it, and one shard in a second folder.
        blob = self.file("blobs/5f3a", (self.model / "config.json").read_bytes())
        (self.model / "config.json").unlink()
        (self.model / "config.json").symlink_to(blob)
        apart = self.file(f"second/{SHARD}", (self.model / SHARD).read_bytes())
        (self.model / SHARD).unlink()
        drafter = shutil.copytree(TINY.parent / "k3-tiny-dspark", self.folder / "drafter")
        usual = shutil.copytree(drafter, self.model / "dspark")
        model = f"{self.model}:{apart.parent}"
        requests = self.file("in.jsonl", jsonl([completion("a", [1])]).encode())
        run = ["run", model, "--ids", "1", "-n", 1, "--draft", drafter]
        for path in [
            blob,
            apart,
            self.model / "tiktoken.model",
            drafter / "config.json",
            usual / "config.json",
        ]:
            for args, name in zip(
                [[*run, FLAGS[0]], [*run, FLAGS[1]], ["batch", model, *run[-2:], requests]],
                self.spellings(path),
                strict=True,
            ):
                self.assert_kept(path, [*args, name], "a file of the model")

    def test_an_earlier_dump_beside_the_model_is_replaced(self):
        dumps = [FLAGS[0], self.model / "logits.npy", FLAGS[1], self.model / "routes.json"]
        self.sluice(*self.run_ids, *dumps)
        self.sluice("run", self.model, "--ids", "1,2,3", "-n", 1, *dumps)
        self.assertEqual(read_npy(dumps[1])[0]["shape"], (3, 512))
        self.assertEqual(len(dumps[3].read_text().splitlines()), 4)

    def test_the_dumps_do_not_replace_each_other(self):
        new, link = self.folder / "new", self.folder / "link"
        link.symlink_to("new")
        for other in (new, link, self.folder / "cache" / ".." / "new"):
            self.assert_fails([*self.run_ids, FLAGS[0], new, FLAGS[1], other], 2, "each other")
            self.assertFalse(new.exists())
        self.sluice(*self.run_ids, FLAGS[0], link)
        self.assertEqual((link.is_symlink(), read_npy(new)[0]["shape"]), (True, (2, 512)))
        args = [*self.run_ids, FLAGS[0], new, FLAGS[1], self.spellings(new)[2]]
        self.assert_kept(new, args, "each other")
        self.sluice(*self.run_ids, FLAGS[0], os.devnull, FLAGS[1], os.devnull)

    def test_a_read_only_file_is_kept(self):
        path = self.file("kept", b"\n")
        path.chmod(0o444)
        requests = self.file("in.jsonl", jsonl([completion("a", [1])]).encode())
        for args in [[*self.run_ids, flag] for flag in FLAGS] + [["batch", self.model, requests]]:
            self.assert_kept(path, [*args, path], "read-only", status=1)

    def test_a_log_keeps_its_lines_and_gets_whole_ones(self):
        log = self.folder / "log"
        for stream, name, mode in [
            ("stdout", "/dev/stdout", "ab"),
            ("stdout", log, "ab"),
            ("stderr", "/dev/stderr", "ab"),
            ("stderr", log, "ab"),
            (None, None, "r+b"),
        ]:
            log.write_text("earlier\n")
            with log.open(mode) as held:
                streams = {"stdout": subprocess.DEVNULL, "pass_fds": [held.fileno()]}
                args = [*self.run_ids, FLAGS[1], name or f"/dev/fd/{held.fileno()}"]
                streams |= {stream: held} if stream else {}
                subprocess.run(command(*args), check=True, **streams)
                os.write(held.fileno(), b"later\n")
            lines = log.read_bytes().splitlines()
            self.assertEqual((lines[0], lines[-1]), (b"earlier", b"later"))
            self.assertEqual([json.loads(line).get("pos") for line in lines[-4:-1]], [None, 0, 1])

    def test_logits_go_into_a_pipe_but_not_among_the_answer(self):
        path = self.folder / "logits.npy"
        self.sluice(*self.run_ids, FLAGS[0], path)
        piped = subprocess.run(command(*self.run_ids, FLAGS[0], "/dev/stderr"), capture_output=True)
        self.assertEqual(piped.stderr, path.read_bytes())
        self.assert_fails([*self.run_ids, FLAGS[0], "/dev/stdout"], 2, "standard output")

    def test_a_file_keeps_its_mode_and_owner(self):
        path = self.file("dump", b"")
        if os.geteuid() == 0:
            os.chown(path, 1234, 5678)
        for flag, mode in zip(FLAGS, (0o600, 0o664), strict=True):
            path.chmod(mode)
            before = path.stat()
            self.sluice(*self.run_ids, flag, path)
            after = path.stat()
            self.assertNotEqual(after.st_size, before.st_size)
            self.assertEqual(
                (after.st_mode, after.st_uid, after.st_gid),
                (before.st_mode, before.st_uid, before.st_gid),
            )

    @unittest.skipUnless(os.path.isdir("/proc/self/fd"), "it needs Linux's /proc")
    def test_a_private_dump_is_private_while_it_is_written(self):
        path = self.file("private/dump", b"")
        path.chmod(0o600)
        args = ["run", TINY, "--ids", "1", "--ignore-eos", "-q", FLAGS[0], path]
        with subprocess.Popen(command(*args), stdout=subprocess.PIPE) as process:
            os.read(process.stdout.fileno(), 1)
            modes = []
            for fd in os.scandir(f"/proc/{process.pid}/fd"):
                with contextlib.suppress(FileNotFoundError):
                    if os.readlink(fd).startswith(str(path.parent.resolve())):
                        modes.append(fd.stat().st_mode & 0o777)
            process.kill()
        self.assertEqual(modes, [0o600])

    def test_a_file_keeps_its_access_list(self):
        # The owner and user 1234 may read and write. The group may not, though its bits say so.
        entries = [(0x01, 6, -1), (0x02, 6, 1234), (0x04, 0, -1), (0x10, 6, -1), (0x20, 0, -1)]
        acl = struct.pack("<I", 2) + b"".join(struct.pack("<HHi", *each) for each in entries)
        path, name = self.file("dump", b""), "system.posix_acl_access"
        try:
            os.setxattr(path, name, acl)
        except (AttributeError, OSError):
            self.skipTest("this file system has no POSIX access lists")
        self.sluice(*self.run_ids, FLAGS[0], path)
        self.assertEqual(os.getxattr(path, name), acl)

    def test_a_batch_writes_neither_its_input_nor_over_its_reports(self):
        # Blank lines would pass for an output without results.
        path = self.file("in.jsonl", b"\n")
        for name in self.spellings(path):
            self.assert_kept(path, ["batch", self.model, path, name], "an input of this run")
        with path.open() as stdin:
            self.assert_kept(path, ["batch", self.model, "-", path], "standard input", stdin=stdin)
        output = self.folder / "out.jsonl"
        with output.open("w") as log:
            result = subprocess.run(command("batch", self.model, path, output), stderr=log)
        self.assertEqual(result.returncode, 2)
        self.assertIn("would overwrite answers", output.read_text())
