import json

from harness import TINY, Case

HOST = ["--memory", "133G", "--memory-speed", "113G", "--drives", "7G,7G,7G,7G"]
UNIFIED = ["--gpu-mode", "unified", "--memory-speed", "614G", "--drives", "7G,7G,7G,7G"]
MAC = [*UNIFIED, "--memory", "125G", "--gpu-tflops", 16]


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
        # The KV cache is wide, so that reading it outweighs a card's fixed costs.
        config = json.loads((TINY.parent / "families/qwen3/config.json").read_text())
        config |= {"num_attention_heads": 64, "num_key_value_heads": 64, "head_dim": 256}
        model = self.folder
        (model / "config.json").write_text(json.dumps(config))
        for gpu in [], ["--gpu-memory", "24G"]:
            short, long = (
                self.plan(model, *HOST, *gpu, "--context", n)["decode"] for n in (64, 30000)
            )
            self.assertGreater(short["tokens_per_second"], 10 * long["tokens_per_second"])
        self.assertIsNone(self.plan(model, *HOST, "--request", "30000,5000")["costs"])

    def test_a_faster_card_does_not_shorten_its_launches(self):
        model = [TINY.parent / "families/qwen4_exp", *HOST, "--gpu-memory", "24G", "--context", 1]
        slow, fast = (self.plan(*model, "--gpu-speed", rate)["decode"] for rate in ("1T", "3T"))
        self.assertLess(fast["tokens_per_second"], 1.01 * slow["tokens_per_second"])

    def test_its_layout_is_the_engines(self):
        caps = ["--spine-cache", "2M", "--expert-cache", 0, "--pack", "off"]
        stats = self.run_json(TINY, "--ids", 1, "-n", 2, *caps)["stats"]
        (self.folder / "config.json").write_text((TINY / "config.json").read_text())
        decode = self.plan(self.folder, *HOST, *caps)["decode"]
        for key in "spine_resident_bytes", "spine_streamed_bytes":
            self.assertAlmostEqual(decode[key] / stats[key], 1, delta=0.15)

    def test_a_spine_with_no_packed_file_streams_as_published(self):
        on_disk, in_memory = (
            self.plan(*HOST[2:], "--memory", "58G", "--pack", pack)["decode"]
            for pack in ("auto", "memory")
        )
        self.assertEqual(on_disk["spine_resident_bytes"], in_memory["spine_resident_bytes"])
        ratio = on_disk["spine_streamed_bytes"] / in_memory["spine_streamed_bytes"]
        self.assertAlmostEqual(ratio, 11.3 / 16, delta=0.02)

    def test_this_machine_is_measured_and_nothing_is_left(self):
        text = self.sluice("plan", "--memory", "300M", "--state-dir", self.folder / "state").stdout
        self.assertIn(b"does not fit", text)
        self.assertIn(b"One drive was measured", text)
        self.assertEqual(list((self.folder / "state").iterdir()), [])

    def test_a_unified_gpu_has_one_budget_which_its_working_set_caps(self):
        capped = self.plan(*MAC, "--gpu-memory", "107GiB")
        smaller = self.plan(*UNIFIED, "--gpu-tflops", 16, "--memory", "107GiB")
        self.assertEqual(capped["decode"], smaller["decode"])
        self.assertEqual(capped["prompts"], smaller["prompts"])
        self.assertIsNone(capped["machine"]["gpu"])
        self.assertEqual(capped["machine"]["unified_gpu"]["usable_bytes"], 107 << 30)
        self.assertEqual(capped["decode"]["gpu_spine_bytes"], 0)
        whole = self.plan(*MAC, "--gpu-memory", "200G")
        raised = next(each for each in capped["upgrades"] if "working set" in each["change"])
        self.assertEqual(raised["tokens_per_second"], whole["decode"]["tokens_per_second"])
        for upgrade in capped["upgrades"]:
            self.assertNotRegex(upgrade["change"], "a GPU|GPU's memory|PCIe")
            self.assertGreater(upgrade["tokens_per_second"], capped["decode"]["tokens_per_second"])

    def test_the_command_that_raises_the_working_set_is_given_where_it_helps(self):
        def text(*flags):
            return self.sluice("plan", *flags, "--prompt-tokens", 32).stdout.decode()

        self.assertIn("iogpu.wired_limit_mb=119210", text(*MAC, "--gpu-memory", "107GiB"))
        too_small = text(*MAC, "--gpu-memory", "2G", "--gpu-driver", "native")
        self.assertRegex(too_small, "ttm.pages_limit=30517579.*\nIt does not fit")
        self.assertNotIn("working set", text(*MAC))
        self.assertNotIn("raise", text(TINY, *MAC, "--gpu-memory", "107GiB"))

    def test_moltenvk_is_a_stated_assumption_that_costs_time(self):
        mac, native = self.plan(*MAC), self.plan(*MAC, "--gpu-driver", "native")
        self.assertIn("MoltenVK", " ".join(mac["assumptions"]))
        self.assertNotIn("MoltenVK", " ".join(native["assumptions"]))
        ratios = [native["decode"]["tokens_per_second"] / mac["decode"]["tokens_per_second"]]
        ratios.append(mac["prompts"][-1]["seconds"] / native["prompts"][-1]["seconds"])
        self.assertTrue(1 < ratios[0] < ratios[1] < 1.45, ratios)

    def test_a_unified_gpu_pays_for_waits_and_for_whole_tiles(self):
        tiny = self.plan(TINY, *MAC)
        self.assertEqual(tiny["decode"]["bottleneck"], "gpu")
        wait = tiny["machine"]["unified_gpu"]["wait_seconds"]
        self.assertGreater(1 / tiny["decode"]["tokens_per_second"], 2 * wait)
        slow = [*UNIFIED, "--memory", "125G", "--gpu-tflops", 0.1, "--prompt-tokens", "1,16,17"]
        dense = self.plan(TINY.parent / "families" / "qwen3", *slow)["prompts"]
        one, sixteen, seventeen = (each["seconds"] for each in dense)
        self.assertGreater(seventeen - sixteen, 5 * (sixteen - one))

    def test_a_missing_unified_gpu_is_not_taken_for_a_card(self):
        flags = ["--gpu-mode", "unified", "--gpu-memory", "24G", "--memory", "300M"]
        result = self.sluice("plan", TINY, *flags, "--drives", "7G", "--json")
        self.assertIn(b"no unified GPU", result.stderr)
        self.assertIsNone(json.loads(result.stdout)["machine"]["gpu"])

    def test_errors(self):
        self.assert_fails(["plan", *MAC, "--link-speed", "25G"], 2, "--link-speed")
        self.assert_fails(["plan", *HOST, "--gpu-driver", "native"], 2, "--gpu-mode unified")
        self.assert_fails(["plan", "--memory-speed", "50G"], 2, "--memory", "--drives")
        self.assert_fails(["plan", *HOST, "--watts", "nan"], 2, "--watts")
        self.assert_fails(["plan", self.folder, *HOST], 1, "config.json")
