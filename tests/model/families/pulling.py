import os
import subprocess
import unittest

from harness import ROOT, command
from public_models import MODELS


def pulled(name):
    """The folder of a public model, which is pulled into build/ the first time."""
    model = ROOT / "build" / "models" / name.split("/")[1]
    model.parent.mkdir(parents=True, exist_ok=True)
    if not (model / "model.safetensors").exists():
        pull = command("pull", name, model, "--revision", MODELS[name], "--retries", 4)
        result = subprocess.run(pull, capture_output=True, text=True)
        if result.returncode != 0 and not os.environ.get("SLUICE_REQUIRE_REFERENCE"):
            raise unittest.SkipTest(result.stderr)
        assert result.returncode == 0, result.stderr
    return model
