"""lm-eval as a client. It is large, so the test runs only where it is on the path."""

import json
import math
import os
import shutil
import subprocess
import unittest

from serving import ServerCase


class Programs(ServerCase):
    def run_program(self, *arguments, **variables):
        result = subprocess.run(
            arguments,
            cwd=self.folder,
            env=os.environ | variables,
            stdin=subprocess.DEVNULL,
            capture_output=True,
            text=True,
        )
        self.assertEqual(result.returncode, 0, result.stderr)
        return result.stdout

    @unittest.skipUnless(shutil.which("lm_eval"), "pip install 'lm-eval[api]'")
    def test_lm_eval_scores_a_task(self):
        server = self.serve()
        choices = ["red", "blue", "green"]
        rows = [{"question": f"Colour {i}:", "answer": i % 3} for i in range(6)]
        (self.folder / "rows.jsonl").write_text("\n".join(map(json.dumps, rows)))
        task = {
            "task": "colours",
            "dataset_path": "json",
            "dataset_kwargs": {"data_files": {"test": "rows.jsonl"}},
            "test_split": "test",
            "output_type": "multiple_choice",
            "doc_to_text": "question",
            "doc_to_choice": choices,
            "doc_to_target": "answer",
            "metric_list": [{"metric": "acc"}],
        }
        (self.folder / "colours.yaml").write_text(json.dumps(task))
        settings = f"model=k3,base_url={server.url}/v1/completions,tokenizer_backend=remote"
        self.run_program(
            *["lm_eval", "--model", "local-completions", "--model_args", settings],
            *["--tasks", "colours.yaml", "--batch_size", "4", "--log_samples", "-o", "out"],
            HF_DATASETS_OFFLINE="1",
            HF_HUB_OFFLINE="1",
            HF_HOME=str(self.folder / "hub"),
        )
        [samples] = self.folder.glob("out/*/samples_*.jsonl")
        scored = [json.loads(line) for line in samples.read_text().splitlines()]
        self.assertEqual(len(scored), len(rows))
        body = {"prompt": "Colour 0: red", "max_tokens": 0, "echo": True, "logprobs": 0}
        scores = server.json("/v1/completions", body)["choices"][0]["logprobs"]["token_logprobs"]
        self.assertTrue(math.isclose(float(scored[0]["filtered_resps"][0][0]), sum(scores[-4:])))
