"""The public models that tests and benchmarks run, at fixed revisions."""

from pathlib import Path

from huggingface_hub import snapshot_download

SMOL = "HuggingFaceTB/SmolLM2-135M-Instruct"
GRANITE = "ibm-granite/granite-3.1-1b-a400m-instruct"
MODELS = {
    SMOL: "12fd25f77366fa6b3b4b768ec3050bf629380bac",
    GRANITE: "0da7a48b0276d500ce5922fd2b33944091fc6c09",
}
FILES = ["config.json", "generation_config.json", "tokenizer*.json", "model.safetensors"]


def download(name):
    return Path(snapshot_download(name, revision=MODELS[name], allow_patterns=FILES))
