import subprocess

from harness import command

LAUNCHER = ["mpirun", "--allow-run-as-root", "--oversubscribe", "--bind-to", "none"]


def mpirun(*ranks):
    """Each rank is Sluice's arguments."""
    words = [word for rank in ranks for word in [":", "-n", "1", *command(*rank, "--threads", 1)]]
    return LAUNCHER + words[1:]


def run_ranks(*ranks, stdin=""):
    return subprocess.run(mpirun(*ranks), input=stdin, capture_output=True, text=True, timeout=300)
