import json

from harness import TINY, Case

HOST = ["--memory", "133G", "--memory-speed", "113G", "--drives", "7G,7G,7G,7G"]


class Plan(Case):
    def plan(self, *flags):
        return json.loads(self.sluice("plan", *flags, "--json").stdout)

    def test_k3_needs_no_file_and_costs_add_up(self):
        prices = ["--watts", 500, "--kwh-price", 0.3, "--hardware-price", 3652.5, "--years", 2]
        work = ["--request", "512,256", "--hours", 12, "--api-price", "3,15"]
        work += ["--context", 640]
        plan = self.plan(*HOST, *prices, *work, "--prompt-tokens", "512,2000000")
        self.assertTrue(plan["fits"])
        self.assertAlmostEqual(plan["file_bytes"] / 1.56e12, 1, 2)
        self.assertEqual(plan["decode"]["spine_streamed_bytes"], 0)
        short, too_long = plan["prompts"]
        self.assertIsNone(too_long["seconds"])
        costs = plan["costs"]
        seconds = short["seconds"] + 255 / plan["decode"]["tokens_per_second"]
        hours_a_million = seconds / 256 * 1e6 / 3600
        self.assertAlmostEqual(costs["energy_cost_a_million"], hours_a_million * 0.5 * 0.3)
        self.assertAlmostEqual(costs["hardware_cost_a_million"], hours_a_million / 12 * 5)
        self.assertEqual(costs["api_cost_a_million"], 21)

    def test_machines_add_up_their_drives_and_a_long_prompt_needs_the_network(self):
        host = [*HOST[:-1], "2G", "--gpu-memory", "24G", "--prompt-tokens", 16384]
        one, two, eight = (self.plan(*host, "--ranks", ranks) for ranks in (1, 2, 8))
        speeds = [each["decode"]["tokens_per_second"] for each in (one, two, eight)]
        self.assertTrue(1.4 * speeds[0] < speeds[1] < speeds[2], speeds)
        self.assertEqual(two["prompts"][0]["bottleneck"], "network")
        fast = self.plan(*host, "--ranks", 2, "--network-speed", "3G")
        self.assertLess(fast["prompts"][0]["seconds"], one["prompts"][0]["seconds"])

    def test_the_bottleneck_names_the_upgrade(self):
        slow = self.plan(*HOST[:-1], "1G")
        self.assertEqual(slow["decode"]["bottleneck"], "drives")
        self.assertIn("drive", slow["upgrades"][0]["change"])
        small = self.plan("--memory", "2G", *HOST[2:])
        self.assertEqual((small["fits"], small["decode"]), (False, None))
        self.assertFalse(self.plan(*HOST, "--disk", "1T")["fits"])

    def test_a_long_text_is_slower_and_one_past_the_limit_has_no_price(self):
        model = TINY.parent / "families" / "qwen3"
        for gpu in [], ["--gpu-memory", "24G"]:
            short, long = (
                self.plan(model, *HOST, *gpu, "--context", n)["decode"] for n in (64, 30000)
            )
            self.assertGreater(short["tokens_per_second"], 10 * long["tokens_per_second"])
        self.assertIsNone(self.plan(model, *HOST, "--request", "30000,5000")["costs"])

    def test_its_layout_is_the_engines(self):
        caps = ["--spine-cache", "2M", "--expert-cache", 0, "--pack", "off"]
        stats = self.run_json(TINY, "--ids", 1, "-n", 2, *caps)["stats"]
        (self.folder / "config.json").write_text((TINY / "config.json").read_text())
        decode = self.plan(self.folder, *HOST, *caps)["decode"]
        for key in "spine_resident_bytes", "spine_streamed_bytes":
            self.assertAlmostEqual(decode[key] / stats[key], 1, delta=0.15)

    def test_this_machine_is_measured_and_nothing_is_left(self):
        text = self.sluice("plan", "--memory", "300M", "--state-dir", self.folder / "state").stdout
        self.assertIn(b"does not fit", text)
        self.assertIn(b"One drive was measured", text)
        self.assertEqual(list((self.folder / "state").iterdir()), [])

    def test_errors(self):
        self.assert_fails(["plan", "--memory-speed", "50G"], 2, "--memory", "--drives")
        self.assert_fails(["plan", *HOST, "--watts", "nan"], 2, "--watts")
        self.assert_fails(["plan", self.folder, *HOST], 1, "config.json")
