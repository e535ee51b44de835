"""Where a model is found, how it may be saved, and what is said of bad input."""

import json
import re

import pytest
from harness import run, run_json
from models.samples import BLOCK_FP8, ENCODINGS, built_in, dense, save, shapes_of

QWEN = built_in("qwen3-8b-fp8")
QWEN_SHAPES = [(4096, 4096), (4096, 12288), (6144, 4096), (24576, 4096)]
MOE_SHAPE = "--moe-shape E=8,N=512,hidden=1024"


def refusal(*flags):
    done = run("shapes", *flags, status=2)
    assert not done.stdout
    return done.stderr


@pytest.mark.parametrize("argument", ["mine", "mine/", "mine/config.json", "Qwen3-8B-FP8"])
def test_a_model_is_a_folder_a_file_or_a_built_in_name(argument):
    save(QWEN, "mine/config.json")
    assert dense(run_json("shapes", "--model", argument)) == QWEN_SHAPES


def test_a_model_may_come_on_standard_input():
    assert dense(run_json("shapes", "--model", "-", input=json.dumps(QWEN))) == QWEN_SHAPES


def test_a_hugging_face_id_means_the_cached_snapshot_of_main():
    repository = "huggingface/hub/models--acme--my-model"
    save(built_in("llama-3.1-8b"), f"{repository}/snapshots/aaa/config.json")
    save(QWEN, f"{repository}/snapshots/bbb/config.json")
    save("bbb", f"{repository}/refs/main")
    answer = run_json("shapes", "--model", "acme/my-model")
    assert (answer["models"][0]["name"], dense(answer)) == ("acme/my-model", QWEN_SHAPES)


def test_an_id_that_is_not_cached_is_never_swapped_for_its_built_in_namesake():
    assert refusal("--model", "Qwen/Qwen3-8B").rstrip().endswith("built-in name: qwen3-8b")


def test_an_unknown_architecture_of_a_known_type_is_guessed_aloud():
    answer = shapes_of(QWEN | {"architectures": ["NovelForCausalLM"]})
    assert dense(answer) == QWEN_SHAPES
    assert "NovelForCausalLM is unknown" in answer["warnings"][0]


SAVED = ENCODINGS | {
    "quoted-numbers": lambda text: re.sub(r"(?<= )(\d+)(?=,?$)", r'"\1"', text, flags=re.M),
    "fractions": lambda text: re.sub(r"(?<= )(\d+)(?=,?$)", r"\1.0", text, flags=re.M),
}


@pytest.mark.parametrize("way", SAVED)
def test_a_config_gives_the_same_result_however_it_is_saved(way):
    text = json.dumps(built_in("deepseek-v3", note="模型"), indent=2, ensure_ascii=False)
    assert SAVED[way](text) not in (text, text.encode())
    assert shapes_of(SAVED[way](text)) == shapes_of(text)


def test_infinity_as_python_writes_it_is_no_obstacle():
    config = QWEN | {"limits": [0.0, float("inf"), float("-inf"), float("nan")], "note": "NaN"}
    assert dense(shapes_of(config)) == QWEN_SHAPES


BAD_MODELS = {
    "empty": ("", "it is empty"),
    "cut-short": ('{\n"hidden_size": 40', "not valid JSON at line 2"),
    "html": ("<!DOCTYPE html>", "not valid JSON at line 1"),
    "list": ([], "must hold one JSON object"),
    "other-file": ({"temperature": 0.6}, "give the model's config.json"),
    "unknown": ({"model_type": "novel"}, "novel is unknown, and the usual keys do not describe it"),
    "missing": (QWEN | {"hidden_size": None}, "hidden_size is missing"),
    "zero": (QWEN | {"num_attention_heads": 0}, "num_attention_heads is 0, and must be"),
    "fraction": (QWEN | {"hidden_size": 4096.5}, "hidden_size is 4096.5"),
    "grouped-digits": (QWEN | {"hidden_size": "4,096"}, 'hidden_size is "4,096"'),
    "top-k": (built_in("mixtral-8x7b", num_experts_per_tok=9), "more than the number of experts"),
    "block": (QWEN | {"quantization_config": BLOCK_FP8 | {"weight_block_size": [0]}}, "two sizes"),
    "pattern": (QWEN | {"quantization_config": BLOCK_FP8 | {"ignore": ["re:("]}}, "no regular"),
    "slow-pattern": (
        QWEN | {"quantization_config": BLOCK_FP8 | {"ignore": [r"re:(.*.*)*\d\d\d"]}},
        "takes too long",
    ),
    "size": (QWEN | {"hidden_size": 2**24 + 1}, "from 1 to 16777216"),
    "product": (QWEN | {"head_dim": 2**24}, "over the limit of 16777216"),
    "layers": (QWEN | {"num_hidden_layers": 1025}, "over the limit of 1024"),
    "nesting": ("[" * 100_000, "deeper than the limit of 64"),
}


@pytest.mark.parametrize("fault", BAD_MODELS)
def test_a_bad_config_is_refused_with_its_path_and_cause(fault):
    content, cause = BAD_MODELS[fault]
    message = refusal("--model", save(content))
    assert "model/config.json" in message
    assert cause in message


def test_a_file_of_weights_is_refused_without_being_read():
    with save("").open("wb") as file:
        file.truncate(1 << 36)
    assert "16 MiB" in refusal("--model", "model")


@pytest.mark.parametrize(
    ("flags", "cause"),
    [
        ("", "give --model, --shape, --moe-shape or --from-log"),
        ("--model nowhere", "built-in name: deepseek-v2-lite, "),
        ("--model .", "the folder has no config.json"),
        ("--model qwen3-8b --vllm nowhere", "no vLLM found at nowhere"),
        ("--model qwen2.5-7b --tp 8", "does not divide the 28 attention heads: use --tp 1, 2, 4"),
        ("--model mixtral-8x7b --tp 16 --ep", "does not divide the 8 experts: drop --ep"),
        ("--model qwen3-8b --tp 0", "--tp"),
        ("--shape 4096", "takes NxK"),
        ("--shape 1x2x3", "takes NxK"),
        ("--shape 0x128", "N must be an integer from 1"),
        ("--shape 128x16777217", "K must be an integer from 1 to 16777216"),
        ("--shape 128x128,colour=red", "has no field colour"),
        ("--shape 128x128 --batch-sizes 1,many", "give integers"),
        ("--shape 128x128 --kernel vllm-moe", "no kernel that --kernel names computes it"),
        (MOE_SHAPE, "top_k is missing"),
        (f"{MOE_SHAPE},top_k=9", "more than the experts"),
        (f"{MOE_SHAPE},top_k=2,E=4", "E is given twice"),
        (f"{MOE_SHAPE},top_k=2,quant=w4a16,group_size=96", "must divide N and hidden"),
    ],
)
def test_bad_flags_are_refused_with_what_to_do(flags, cause):
    assert cause in refusal(*flags.split())


def test_a_campaign_has_a_limit_of_cells():
    batches = ["--batch-sizes", ",".join(map(str, range(1, 201)))]
    shapes = [f"--shape={n}x128" for n in range(1, 102)]
    assert "100 problems, 20000 cells" in run("shapes", *batches, *shapes[1:]).stdout
    assert "at most 20000 cells" in refusal(*batches, *shapes)
