import json
import os
import random
import signal
import subprocess
import time

from harness import GOLDEN, TINY, command, ids
from stand_in import COMMIT, REPO, HubCase, entry_of


class Pull(HubCase):
    def shard(self):
        return max(self.files, key=lambda name: len(self.files[name]))

    def test_it_runs_verifies_and_is_not_fetched_twice(self):
        self.hub.further_entries = [entry_of("onnx/a.json", b""), entry_of("weights.bin", b"")]
        report = self.pull()
        self.assert_whole()
        self.assertEqual((report["commit"], report["fetched_bytes"]), (COMMIT, report["bytes"]))
        arguments = ["--ids", ids(GOLDEN[0]["tokens"]), "-n", 3, "--seed", 1]
        self.assertEqual(*(self.run_json(each, *arguments)["ids"] for each in (self.to, TINY)))
        originals = json.loads(self.sluice("verify", self.to, "--json").stdout)["originals"]
        self.assertEqual({each["verdict"] for each in originals}, {"published"})
        self.hub.log.clear()
        self.assertEqual((self.pull()["fetched_bytes"], self.hub.log), (0, []))

    def test_the_token_goes_to_the_hub_alone(self):
        self.hub.token = "hf_secret"
        self.assert_fails(["pull", REPO, self.to], 1, "terms", "HF_TOKEN")
        token = self.folder / "cache" / "huggingface" / "token"
        token.parent.mkdir(parents=True)
        token.write_text("hf_secret\r\n")
        self.pull()
        self.assert_whole()
        self.assertEqual({auth for role, _, auth, _ in self.hub.log if role == "storage"}, {None})
        self.assertNotIn("secret", (self.to / "sluice-pull.json").read_text())

    def test_no_token_is_sent_if_that_is_disabled(self):
        token = self.folder / "cache" / "huggingface" / "token"
        token.parent.mkdir(parents=True)
        token.write_text("hf_stored")
        os.environ["HF_HUB_DISABLE_IMPLICIT_TOKEN"] = "True"
        self.pull()
        os.environ["HF_TOKEN"] = self.hub.token = "hf_secret"
        self.assert_fails(["pull", REPO, self.folder / "b"], 1, "unset HF_HUB_DISABLE_IMPLICIT")
        self.assertEqual({auth for _, _, auth, _ in self.hub.log}, {None})

    def test_one_link_serves_all_ranges_of_a_file(self):
        self.hub.renamed = {"owner/former": REPO}
        self.sluice("pull", "owner/former", self.to)
        self.assert_whole()
        paths = [path for _, path, _, _ in self.hub.log]
        self.assertEqual(sum(f"/{REPO}/resolve/" in path for path in paths), len(self.files))
        self.assertGreater(len(self.hub.ranges), len(self.files))
        self.assertFalse([path for path in paths if "range=" in path])

    def test_a_mirror_is_asked_for_next_pages_and_may_serve_the_files_itself(self):
        self.hub.named_in_links, self.hub.prefix = self.hub.storage, "/mirror"
        self.hub.serves_files_itself = True
        os.environ["HF_TOKEN"] = self.hub.token = "hf_secret"
        os.environ["HF_ENDPOINT"] = self.hub.url + "/mirror"
        self.pull()
        self.assert_whole()
        self.assertEqual({role for role, *_ in self.hub.log}, {"hub"})

    def test_a_refusal_is_explained_in_the_servers_words_and_with_its_own_remedy(self):
        def refused(status, message, *words, code=""):
            headers = {"X-Error-Message": message, "X-Error-Code": code}
            self.hub.refusals = [(status, b"", headers)]
            error = self.assert_fails(["pull", REPO, self.to, "--retries", 0], 1, *words)
            self.assertNotIn("Check its name", error)
            return error

        refused(402, "You took 9 TB.", "You took 9 TB.", "30 days", code="EgressLimitReached")
        refused(403, "Access to this resource is disabled.", "has disabled")
        refused(503, "Back at noon.", "Back at noon.", "try again later")
        error = refused(400, "\x1b[2J{}\x9b" + "x" * 5000, "[2J{}")
        self.assertTrue(error.rstrip().isprintable() and len(error) < 1000, error)

        token = self.folder / "cache" / "huggingface" / "token"
        token.parent.mkdir(parents=True)
        token.write_text("hf_secret")
        refused(401, "Invalid credentials in Authorization header", token, "hf auth login")
        os.environ["HF_TOKEN"] = "hf_secret"
        error = refused(401, "", "HF_TOKEN has expired")
        self.assertNotIn("login", error)
        self.assertNotIn("secret", error)

        self.hub.fault = lambda *_: 402
        self.assert_fails(["pull", REPO, self.to], 1, "allowance")

    def test_a_storm_of_faults_ends_with_the_right_bytes(self):
        draw, wrong = random.Random(1), set()

        def fault(name, _):
            self.hub.signature += draw.random() < 0.1
            if name not in wrong:
                wrong.add(name)
                return "wrong"
            return draw.choice(["drop"] * 8 + [None] * 20 + [500, "shifted"])

        self.hub.fault = fault
        self.pull()
        self.assert_whole()

    def test_a_server_that_ignores_ranges(self):
        self.hub.fault = lambda *_: "whole"
        self.assert_fails(["pull", REPO, self.to, "--on-demand"], 1, "ignores ranges")
        self.pull()
        self.assert_whole()

    def test_it_waits_as_long_as_it_is_told(self):
        self.hub.refusals = [(429, b"", {"RateLimit": '"api";r=0;t=1'})]
        self.hub.refusals += [(503, b"", {"Retry-After": 1})]
        self.pull()
        times = [each[-1] for each in self.hub.log]
        self.assertGreaterEqual(min(times[1] - times[0], times[2] - times[1]), 0.99)

    def test_lasting_faults_are_named_and_leave_no_wrong_file(self):
        shard = self.shard()
        for fault, words in ("wrong", "hash"), (500, "status 500"), (403, "link is refused"):
            self.hub.fault = lambda name, _, fault=fault: fault if name == shard else None
            error = self.assert_fails(["pull", REPO, self.to, "--retries", 1], 1, shard, words)
            self.assertNotIn("signature", error)
            self.assertFalse((self.to / shard).exists())
        self.hub.redirect = (self.folder / "model" / shard).as_uri()
        self.assert_fails(["pull", REPO, self.to], 1, "not safe")

    def test_killed_at_any_moment_it_resumes_at_the_same_commit(self):
        draw, total = random.Random(2), sum(map(len, self.files.values()))
        kills = 0
        while True:
            arguments = command("pull", REPO, self.to, "--connections", 2, "-q")
            with subprocess.Popen(arguments, stdout=subprocess.DEVNULL) as process:
                goal = len(self.hub.ranges) + draw.randint(1, 5)
                while process.poll() is None and len(self.hub.ranges) < goal:
                    time.sleep(0.0005)
                time.sleep(draw.random() * 0.005)
                process.send_signal(draw.choice([signal.SIGKILL] * 3 + [signal.SIGINT]))
            self.hub.main = "b2" * 20
            if process.returncode == 0:
                break
            kills += 1
            for name, data in self.files.items():
                path = self.to / name
                self.assertTrue(not path.exists() or path.read_bytes() == data)
        self.assert_whole()
        self.assertGreater(kills, 0)
        self.assertLess(self.hub.sent_bytes(), total + kills * 3 * total / 8)

    def test_a_name_cannot_leave_the_folder(self):
        outside = self.folder / "out.json"
        for name in "../out.json", str(outside), "a/../../out.json", "..\\out.json", "\x1b[2J.json":
            self.hub.further_entries = [entry_of(name, b"{}")]
            self.files[name] = b"{}"
            result = subprocess.run(command("pull", REPO, self.to), capture_output=True)
            del self.files[name]
            self.assertNotIn(b"\x1b", result.stderr)
            self.assertEqual(result.returncode, 0 if name.startswith("..\\") else 1, name)
            self.assertFalse(list(self.folder.rglob("*out.json")))
            (self.to / "sluice-pull.json").unlink(missing_ok=True)

    def test_room_is_checked_first(self):
        self.hub.further_entries = [entry_of("huge.safetensors", b"") | {"size": 10**15}]
        self.assert_fails(["pull", REPO, self.to], 1, "room", "--on-demand")
        self.assertEqual(self.hub.ranges, [])

    def test_several_folders_and_the_drafter(self):
        drafter = TINY.parent / "k3-tiny-dspark"
        names = "config.json", "model.safetensors"
        self.hub.repos["owner/drafter"] = {name: (drafter / name).read_bytes() for name in names}
        second = self.folder / "second"
        report = self.pull(second, "--drafter", "owner/drafter")
        self.assertTrue(all(list(each.glob("*.safetensors")) for each in (self.to, second)))
        self.run_json(report["model"], "--ids", 1, "-n", 2)
        again = ["pull", REPO, second, self.to, "--drafter", "owner/drafter", "--json"]
        self.assertEqual(json.loads(self.sluice(*again).stdout)["fetched_bytes"], 0)
        self.assert_fails(["pull", REPO, self.to, self.folder / "mistyped"], 2, "2 folders")
        self.assert_fails(["pull", REPO, f"{self.to}:400G"], 2, "no size")
        (self.to / "dspark").rename(self.folder / "dspark")
        self.assert_whole(self.to, second)
        self.assert_fails(["pull", REPO, self.to], 2, "2 folders")

    def test_files_that_are_there_are_checked_and_never_replaced(self):
        self.to.mkdir()
        path = self.to / self.shard()
        path.write_bytes(bytes(len(self.files[path.name])))
        self.assert_fails(["pull", REPO, self.to], 1, path, "there already")
        path.write_bytes(self.files[path.name])
        self.pull()
        self.assertNotIn(path.name, [name for name, _, _ in self.hub.ranges])
        (self.to / "tiktoken.model").write_text("")
        self.assertIn(
            b"tiktoken.model is not as published", self.sluice("pull", REPO, self.to).stderr
        )
        self.assert_fails(["pull", "owner/other", self.to], 2, REPO)

    def test_a_proxy_is_used(self):
        os.environ["http_proxy"] = self.hub.url
        self.hub.refusals = [(404,)]
        self.assert_fails(["pull", REPO, self.to], 1, "404")
        self.assertTrue(self.hub.log[0][1].startswith("http://"))

    def test_errors(self):
        self.assert_fails(["pull", "owner/none", self.to], 1, "owner/none", "HF_TOKEN")
        self.assert_fails(["pull", REPO, self.to, "--revision", "v9"], 1, "no such revision")
        self.assert_fails(["pull", "../a/b", self.to], 2, "moonshotai/Kimi-K3")
        self.assert_fails(["pull", REPO, self.to / "a" / "b"], 1, "mounted")
        self.hub.refusals = [(200, b"<html>Sign in to this network</html>")]
        self.assert_fails(["pull", REPO, self.to], 1, "cannot be used")

    def test_a_name_in_the_clients_cache_is_a_model(self):
        cached = self.folder / "cache" / "huggingface" / "hub" / "models--owner--tiny"
        for folder in "refs", "snapshots/older":
            (cached / folder).mkdir(parents=True)
        (cached / "refs" / "main").write_text(COMMIT)
        self.model.rename(cached / "snapshots" / COMMIT)
        self.assertIn(b"Model: tiny,", self.sluice("run", REPO, "Hi", "-n", 1).stderr)
        self.assert_fails(["run", "owner/none", "Hi"], 1, "sluice pull")
