import os
import signal
import subprocess
import time
from pathlib import Path

from batches import BatchCase, completion
from ranks import mpirun, run_ranks


def process_of(job, rank):
    for task in Path(f"/proc/{job.pid}/task").iterdir():
        for child in (task / "children").read_text().split():
            if f"OMPI_COMM_WORLD_RANK={rank}\0" in Path(f"/proc/{child}/environ").read_text():
                return int(child)
    raise AssertionError(f"there is no rank {rank}")


class Failures(BatchCase):
    def answers(self):
        return sorted(
            (each["custom_id"], each["response"]["body"]["choices"][0]["token_ids"])
            for each in self.results()
        )

    def test_a_batch_outlives_ranks_that_die_or_hang(self):
        self.choices(*(completion(str(i), [i, 7], max_tokens=3) for i in range(40)))
        expected = self.answers()
        self.output.unlink()
        slowly = ["--max-sequences", 1, "--expert-cache", 0, "--simulate-drive", f"{self.model}:3M"]
        for rank, fate in (2, signal.SIGKILL), (0, signal.SIGKILL), (1, signal.SIGSTOP):
            before = len(self.results()) if self.output.exists() else 0
            arguments = mpirun(*[[*self.args, *slowly]] * 3)
            with subprocess.Popen(arguments, stderr=subprocess.PIPE, text=True) as job:
                while not self.output.exists() or self.output.read_text().count("\n") <= before:
                    self.assertIsNone(job.poll())
                    time.sleep(0.01)
                os.kill(process_of(job, rank), fate)
                error = job.communicate(timeout=300)[1]
            self.assertNotEqual(job.returncode, 0)
            self.assertIn(f"rank {rank} ", error)
            self.assertLess(len(self.results()), 40)
        self.assertEqual(run_ranks(*[self.args] * 3).returncode, 0)
        self.assertEqual(self.answers(), expected)
