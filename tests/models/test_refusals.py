"""What `tune` refuses before it starts."""

import pytest
from harness import MOCK, run
from models.samples import missed, moe_name


@pytest.mark.parametrize(
    ("flags", "advice"),
    [
        ("--model nowhere", "Give the model's config.json"),
        ("--model qwen2.5-7b --tp 8 --quant fp8-block", "use --tp 1, 2, 4"),
        ("--model llama-3.1-8b", "give that checkpoint or --quant fp8-block"),
        ("--model gpt-oss-20b", "--quant none"),
        ("--model qwen3-30b-a3b-fp8 --tp 4", "add --ep, or use --tp 1, 2"),
        ("--model qwen3-8b-fp8 --kernel vllm-moe", "vllm-moe has nothing to tune"),
        ("--from-log -", "add the --model that was served"),
    ],
)
def test_tune_refuses_before_it_starts_anything(flags, advice, state):
    log = missed(moe_name())
    done = run("tune", *flags.split(), "--state", state, env=MOCK, input=log, status=2)
    assert advice in done.stderr
    assert not state.exists()


def test_quant_turns_a_refused_split_into_a_warning(database):
    flags = ["--model", "qwen3-30b-a3b-fp8", "--tp", 4, "--db", database]
    assert "would refuse" in run("export", *flags, "--out", "out", status=2).stderr
    done = run("export", *flags, "--quant", "fp8-block", "--out", "out", status=1)
    assert "warning: qwen3-30b-a3b-fp8 at tp 4: vLLM would refuse" in done.stderr
