"""Models as the real vLLM builds them, on a CPU, against the same read from their configs."""

import json

import pytest
from harness import ROOT, VLLM_PYTHON, run, run_json
from models.samples import HYBRID, built_in, compressed_tensors, fp8_group, problems, save

ASKING = ["--python", VLLM_PYTHON, "--platform", "cuda"]
BY_CHANNEL = compressed_tensors(fp8_group(strategy="channel", block_structure=None))
BY_CHANNEL["config_groups"]["group_0"]["input_activations"]["strategy"] = "token"
BY_CHANNEL["format"] = "float-quantized"


@pytest.fixture(autouse=True)
def own_cache(monkeypatch, scratch):
    monkeypatch.setenv("XDG_CACHE_HOME", str(scratch / "cache"))


def uses(answer):
    return {
        (use["model"], job["kernel"], json.dumps(entry["problem"], sort_keys=True))
        for job in answer["jobs"]
        for entry in job["problems"]
        for use in entry["uses"]
    }


def test_every_built_in_model_is_read_as_vllm_builds_it():
    configs = {path.stem: built_in(path.stem) for path in (ROOT / "configs/models").glob("*.json")}
    configs["hybrid"] = HYBRID
    configs["by-channel"] = built_in("qwen3-30b-a3b", quantization_config=BY_CHANNEL)
    flags = ["--tp", 2]
    for name, config in configs.items():
        flags += ["--model", save(config, f"{name}/config.json")]
    asked = run("shapes", "--json", *flags, *ASKING)
    built, read = json.loads(asked.stdout), run_json("shapes", *flags, "--platform", "cuda")
    assert {model["read_by"] for model in built["models"]} == {"vllm"}, asked.stderr
    assert uses(built) == uses(read)
    classes = {row["stock"] for row in built["layers"] if row["model"] == "qwen3-8b-fp8"}
    assert len(classes) == 1 and "DeepG" in classes.pop()
    assert any(problem.get("ungated") for problem in problems(built, "vllm-moe"))

    again = run("shapes", "--json", *flags, *ASKING)
    assert again.stdout == asked.stdout
    assert "Asking vLLM" in asked.stderr and "Asking vLLM" not in again.stderr


def test_serve_flags_count_and_a_failure_is_shown_without_running_the_model_s_code(scratch):
    own = built_in("qwen3-8b-fp8", model_type="own", architectures=["OwnForCausalLM"])
    own = save(own | {"auto_map": {"AutoConfig": "code.OwnConfig"}}, "own/config.json")
    save(f"open({str(scratch / 'ran')!r}, 'w')", "own/code.py")
    models = ["--model", "qwen3-8b-fp8", "--model", own]
    serving = ["--", "-tp", 2, "--linear-backend", "triton"]
    answer = json.loads(run("shapes", "--json", *models, *ASKING, *serving).stdout)
    built, read = answer["models"]
    assert (built["tp"], built["stock"][0]["class"]) == (2, "TritonFp8BlockScaledMMKernel")
    assert read["read_by"] == "config" and not (scratch / "ran").exists()
    assert "vLLM could not build it" in answer["warnings"][0]
    assert "usual keys" in answer["warnings"][1]
