import contextlib
import json
import os
import re
import subprocess

from harness import GOLDEN, TINY, command, ids
from stand_in import REPO, HubCase

PAGE = 4096


class OnDemand(HubCase):
    def logits(self, model, *flags):
        dump = self.folder / "logits.npy"
        arguments = ["--ids", ids(GOLDEN[0]["tokens"][:3]), "-n", 3, "--seed", 1, "--no-prefixes"]
        self.run_json(model, *arguments, "--draft", "off", "--dump-logits", dump, *flags)
        return dump.read_bytes()

    def pages_of(self, wanted):
        pages = set()
        for name, data in self.files.items():
            if name.endswith(".safetensors"):
                start = 8 + int.from_bytes(data[:8], "little")
                for key, tensor in json.loads(data[8:start]).items():
                    if key != "__metadata__" and wanted(key):
                        first, end = (start + at for at in tensor["data_offsets"])
                        pages |= {(name, at) for at in range(first // PAGE, (end - 1) // PAGE + 1)}
        return pages

    def fetched_pages(self):
        ranges, self.hub.ranges = self.hub.ranges, []
        return {
            (name, at)
            for name, first, size in ranges
            for at in range(first // PAGE, (first + size - 1) // PAGE + 1)
        }

    def stored_bytes(self):
        """Not st_blocks, which counts the file system's own tables."""
        total = 0
        for path in self.to.glob("*.partial"):
            with path.open("rb") as file, contextlib.suppress(OSError):  # After the last data.
                end = 0
                while True:
                    start = os.lseek(file.fileno(), end, os.SEEK_DATA)
                    end = os.lseek(file.fileno(), start, os.SEEK_HOLE)
                    total += end - start
        return total

    def test_it_has_the_same_bits_from_just_the_experts_that_it_uses(self):
        routes = self.folder / "routes.jsonl"
        expected = self.logits(TINY, "--dump-routes", routes)
        lines = [json.loads(line)["experts"] for line in routes.read_text().splitlines()[1:]]
        used = {(i + 1, each) for line in lines for i, layer in enumerate(line) for each in layer}

        def expert_of(key):
            found = re.search(r"layers\.(\d+)\..*\.experts\.(\d+)\.", key)
            return found and tuple(map(int, found.groups()))

        self.assertGreater(self.pull("--on-demand")["missing_bytes"], 0)
        spine = self.fetched_pages()
        shared = self.pages_of(lambda key: not expert_of(key))
        self.assertLessEqual(len(spine & self.pages_of(expert_of) - shared), 10)
        self.assertEqual(self.logits(self.to), expected)
        self.assertEqual(
            self.fetched_pages(), self.pages_of(lambda k: expert_of(k) in used) - spine
        )

        self.hub.log.clear()
        self.assertEqual(self.logits(self.to), expected)
        self.assertEqual(self.hub.log, [])
        self.assert_fails(["verify", self.to], 1, "only partly here")

        self.assertEqual(self.pull()["missing_bytes"], 0)
        self.assertFalse(self.fetched_pages() & spine)
        self.assert_whole()
        self.assertEqual(self.logits(self.to), expected)

    def test_it_keeps_no_more_than_it_may(self):
        expected = self.logits(TINY)
        self.pull("--on-demand", "--keep", "100K")
        before = self.stored_bytes()
        self.hub.fault = lambda _, first: "drop" if first % (3 * PAGE) == 0 else None
        for _ in range(2):
            self.assertEqual(self.logits(self.to, "--expert-cache", 0), expected)
            self.assertIn(self.stored_bytes() - before, range(50_000, 100_001))
        self.pull("--on-demand", "--keep", 0)
        self.assertEqual(self.stored_bytes(), before)
        self.pull()
        self.assert_whole()

    def test_a_failing_network_is_reported_at_once(self):
        self.pull("--on-demand")
        faults = [503]
        self.hub.fault = lambda *_: faults.pop() if faults else None
        self.assertIn(b"status 503", self.sluice("run", self.to, "--ids", 1, "-n", 1).stderr)

    def test_a_wrong_range_is_found_once_the_file_is_whole(self):
        self.pull("--on-demand")
        self.hub.fault = lambda *_: "wrong"
        subprocess.run(command("run", self.to, "--ids", 1, "-n", 1), capture_output=True)
        self.hub.fault = lambda *_: None
        self.pull()
        self.assert_whole()

    def test_a_damaged_map_is_never_read_as_zeros(self):
        self.pull("--on-demand")
        path = next(self.to.glob("*.ranges"))
        path.write_bytes(path.read_bytes()[:-1])
        self.assert_fails(["run", self.to, "--ids", 1], 1, "Finish the download")
        self.pull("--on-demand")
        self.assertEqual(self.logits(self.to), self.logits(TINY))

    def test_without_the_network_or_beside_another_process_it_says_so(self):
        self.pull("--on-demand")
        pipes = {"stdin": subprocess.PIPE, "stderr": subprocess.PIPE}
        with subprocess.Popen(command("chat", self.to), **pipes) as chat:
            self.assertIn(b"on demand", chat.stderr.readline())
            self.assert_fails(["pull", REPO, self.to], 1, "another Sluice process")
            self.assertIn(b"not checked", self.sluice("doctor", self.to).stdout)
            chat.communicate()
        os.environ["HF_HUB_OFFLINE"] = "1"
        error = self.assert_fails(["run", self.to, "--ids", 1], 1, "cannot fetch", "HF_HUB_OFFLINE")
        self.assertNotIn("verify", error)
