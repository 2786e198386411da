"""The public models that tests and benchmarks run, at fixed revisions."""

SMOL = "HuggingFaceTB/SmolLM2-135M-Instruct"
GRANITE = "ibm-granite/granite-3.1-1b-a400m-instruct"
MODELS = {
    SMOL: "12fd25f77366fa6b3b4b768ec3050bf629380bac",
    GRANITE: "0da7a48b0276d500ce5922fd2b33944091fc6c09",
}
