"""Each rule of lint, and its confirmation from a serving log."""

import collections
import json

import pytest
from harness import VLLM, run, run_json
from models.samples import B70, ENCODINGS, dense_name, loaded, missed, moe_name, save
from models.vllm_loaders import DENSE_FOLDER, MAMBA_FOLDER, MOE_FOLDER, Server

ENTRY = {"BLOCK_SIZE_M": 16, "BLOCK_SIZE_N": 64, "BLOCK_SIZE_K": 128, "GROUP_SIZE_M": 1}
BLOCK = ",dtype=fp8_w8a8,block_shape=[128,128]"
DENSE, MOE, MOE_FP8 = dense_name(), moe_name(), moe_name(rest=BLOCK)
INT4 = moe_name(rest=",dtype=int4_w4a16")
MAMBA = f"headdim=64,dstate=128,device_name={B70},cache_dtype=float32.json"
STATE = {"BLOCK_SIZE_M": 8, "num_warps": 4}
SHRINK = "NVIDIA_L40S_SHRINK.json"
STEP = {"block_m": 32, "block_n": 16, "block_k": 64, "num_warps": 4, "num_ctas": 1, "num_stages": 2}
LARGE = {"BLOCK_SIZE_M": 128, "BLOCK_SIZE_N": 128, "num_stages": 4}


def nested(levels=5, **changes):
    content = STEP | changes
    for _ in range(levels):
        content = {"1": content}
    return content


def table(batches=(1, 16, 128, 1024), **changes):
    entry = {key: value for key, value in (ENTRY | changes).items() if value is not None}
    return {str(batch): entry for batch in batches}


def verdicts(report):
    return sorted(f"{finding['severity']} {finding['code']}" for finding in report["findings"])


def lint(name, content):
    done = run("lint", "--json", save(content, name), status=None)
    answer = json.loads(done.stdout)
    assert done.returncode == (1 if answer["errors"] else 0)
    return answer["files"][0]


RULES = {
    "clean": (DENSE, table(num_warps=4, num_stages=2, grf_mode="256"), []),
    "version-in-moe": (MOE, {"triton_version": "3.7.1"} | table(SPLIT_K=1), []),
    "version-in-dense": (DENSE, {"triton_version": "3.7.1"} | table(), ["error metadata-key"]),
    "note-in-moe": (MOE, table() | {"author": "me"}, ["error metadata-key"]),
    "cut-short": (DENSE, '{"1": {', ["error json"]),
    "list": (DENSE, [], ["error json"]),
    "deep": (DENSE, "[" * 100_000, ["error json"]),
    "entry-is-null": (DENSE, table() | {"2048": None}, ["error value"]),
    "missing-tile": (DENSE, table(BLOCK_SIZE_N=None), ["error missing-key"]),
    "int4-without-split": (INT4, table(), ["error missing-key"]),
    "int4-without-tiles": (INT4, table(SPLIT_K=1, BLOCK_SIZE_N=None, BLOCK_SIZE_K=None), []),
    "int4-past-the-row": (INT4, table(SPLIT_K=1, BLOCK_SIZE_K=512), ["warning ragged-k-tile"]),
    "split-in-dense": (DENSE, table(SPLIT_K=1), ["error unknown-key"]),
    "timing-in-entry": (MOE, table(time_us=3.5), ["error unknown-key"]),
    "amd-key-on-intel": (DENSE, table(waves_per_eu=2), ["error unknown-key"]),
    "amd-key-on-amd": (dense_name(device="AMD_Instinct_MI300X"), table(waves_per_eu=0), []),
    "tma": (MOE_FP8, table(USE_TMA=True), ["warning new-key"]),
    "down-placeholder": (moe_name(rest=BLOCK + "_down"), table() | {"1": {"USE_TMA": False}}, []),
    "number-in-quotes": (DENSE, table(num_warps="4"), ["error value"]),
    "grf-mode-as-number": (DENSE, table(grf_mode=256), ["error value"]),
    "no-power-of-two": (DENSE, table(BLOCK_SIZE_M=48), ["error value"]),
    "tiny-tile": (DENSE, table(BLOCK_SIZE_M=8), ["warning small-tile"]),
    "large-k-tile-in-one-block": (dense_name(k=128), table(BLOCK_SIZE_K=256), []),
    "clamped": (MOE_FP8, table(BLOCK_SIZE_K=256), ["warning clamped-tile"]),
    "not-clamped-by-sglang": (
        MOE_FP8.replace("128,128", "128, 128"),
        table(BLOCK_SIZE_K=256),
        ["error sglang-name", "error wrong-numbers"],
    ),
    "clamped-and-still-wrong": (
        MOE_FP8.replace("128,128", "64,96"),
        table(),
        ["error wrong-numbers", "warning clamped-tile"],
    ),
    "no-entries": (DENSE, {}, ["warning coverage"]),
    "gap": (DENSE, table([1, 4096]), ["warning coverage"]),
    "sorted-as-text": (DENSE, table([1, 1024, 128, 16]), ["warning unsorted"]),
    "repeated": (DENSE, table([1, 16, "016", 128, 1024]), ["warning repeated-key"]),
    "no-such-name": ("tuned.json", table(), ["error name"]),
    "dtype-bf16": (moe_name(rest=",dtype=bf16"), table(), ["error dead-dtype"]),
    "dtype-float8": (moe_name(rest=",dtype=float8"), table(), ["error dead-dtype"]),
    "dtype-int8": (moe_name(rest=",dtype=int8_w8a8"), table(), ["error dead-dtype"]),
    "block-alone": (
        MOE_FP8.replace(",dtype=fp8_w8a8", ""),
        table(),
        ["warning block-without-dtype"],
    ),
    "dense-int8": (DENSE.replace("fp8", "int8"), table(), ["warning other-kernel"]),
    "sglang-space": (DENSE.replace("128,128", "128, 128"), table(), ["error sglang-name"]),
    "sglang-down": (moe_name(rest="_down"), table(), ["error sglang-name"]),
    "sglang-channels": (moe_name(rest=",per_channel_quant=True"), table(), ["error sglang-name"]),
    "no-device": (moe_name(device=""), table(), ["error device-name"]),
    "spaces-in-device": (moe_name(device="NVIDIA L40"), table(), ["error device-name"]),
    "h200-unfolded": (moe_name(device="NVIDIA_H200_NVL"), table(), ["error device-name"]),
    "h200-in-dense": (dense_name(device="NVIDIA_H200_NVL"), table(), []),
    "gh200": (moe_name(device="NVIDIA_GH200_480GB"), table(), []),
    "fits-an-h100": (moe_name(device="NVIDIA_H100_PCIe"), table(**LARGE), []),
    "too-large": (moe_name(device="NVIDIA_GB10"), table(**LARGE), ["warning shared-memory"]),
    "fits-in-fp8": (moe_name(rest=BLOCK, device="NVIDIA_GB10"), table(**LARGE), []),
    "too-large-for-amd": (
        dense_name(device="AMD_Instinct_MI300X"),
        table(**LARGE),
        ["warning shared-memory"],
    ),
    "unknown-card": (moe_name(device="NVIDIA_L400"), table(**LARGE), []),
    "sglang-folder": (f"triton_3_7_1/{MOE}", table(), ["warning sglang-file"]),
    "sglang-dense-channels": (
        "N=64,K=64,device_name=NVIDIA_L40S,dtype=fp8_w8a8_channelwise.json",
        {"1": None},
        ["error sglang-name"],
    ),
    "mamba": (MAMBA, {"triton_version": "3.6.0", "note": "", "64": STATE}, []),
    "mamba-without-warps": (MAMBA, {"64": {"BLOCK_SIZE_M": 8}}, ["error missing-key"]),
    "mamba-grf-mode": (MAMBA, {"64": STATE | {"grf_mode": "256"}}, ["warning ignored-key"]),
    "mamba-bfloat16": (MAMBA.replace("float32", "bfloat16"), {"8": STATE}, ["error dead-dtype"]),
    "mamba-cut-short": (MAMBA.replace(",cache_dtype=float32", ""), {"8": STATE}, ["error name"]),
    "lora": (SHRINK, nested(split_k=8, max_nreg=None), []),
    "lora-without-split": (SHRINK, nested(), ["error missing-key"]),
    "lora-version": (SHRINK, nested(split_k=8) | {"triton_version": "3"}, ["error metadata-key"]),
    "lora-empty-level": (SHRINK, {"5": {"1": {}}}, ["error value"]),
    "lora-too-large": (SHRINK, nested(split_k=1, block_k=2048), ["warning shared-memory"]),
    "lora-hyphen": ("NVIDIA_A100-SXM4_EXPAND_TRUE.json", nested(), ["error device-name"]),
    "lora-expand-alone": ("NVIDIA_H200_EXPAND.json", nested(), ["error name"]),
    "lora-of-experts": (
        "NVIDIA_H200_FUSED_MOE_LORA_W2_SHRINK.json",
        nested(6, num_ctas=None, GROUP_SIZE_M=8),
        [],
    ),
    "our-own": ("kernel=rmsnorm,device_name=cpu.json", table(LANES=8), []),
}


@pytest.mark.parametrize("case", RULES)
def test_rule(case):
    name, content, expected = RULES[case]
    assert verdicts(lint(name, content)) == expected


def test_a_k_tile_above_the_block_is_an_error_that_names_its_entries():
    """A hand-written K tile of 256 gave wrong numbers, and no error."""
    done = run("lint", save(table() | table([16, 128], BLOCK_SIZE_K=256), DENSE), status=1)
    assert done.stdout.splitlines() == [
        f"{DENSE}: error: BLOCK_SIZE_K 256 does not divide the quantisation block of 128, so the "
        "kernel gives wrong numbers (M=16,128) [wrong-numbers]",
        "1 file, 1 error, 0 warnings",
    ]


def test_a_truncated_file_is_a_warning():
    """GPUs overwrote each other's output, which left only the last one's batch sizes."""
    [finding] = lint(DENSE, table([2048, 3072, 4096]))["findings"]
    assert (finding["severity"], finding["code"]) == ("warning", "coverage")
    assert "is 2048 and the largest 4096" in finding["message"]


LOADED = {way: encode(json.dumps(table(), indent=4)) for way, encode in ENCODINGS.items()} | {
    "version": {"triton_version": "3.7.1"} | table(),
    "note": table() | {"note": ""},
    "padded-key": table([" 1", "+16", 128, 1024]),
    "fraction-key": table([1, 16.0, 128, 1024]),
    "trailing-comma": json.dumps(table())[:-1] + ",}",
}


@pytest.mark.parametrize("case", LOADED)
def test_lint_finds_an_error_exactly_where_vllms_loaders_fail(case, tmp_path):
    server = Server(tmp_path, B70)
    for path, load in (
        (f"{DENSE_FOLDER}/{DENSE}", lambda: server.dense(576, 2048, 128, 128)),
        (f"{MOE_FOLDER}/{MOE}", lambda: server.moe(128, 768, None)),
    ):
        if verdicts(lint(path, LOADED[case])):
            with pytest.raises(ValueError):
                load()
        else:
            assert list(load()) == [1, 16, 128, 1024]


def test_the_only_errors_in_vllms_own_files_are_dead_names_and_batched_entries():
    answer = run_json("lint", VLLM, status=1)
    package = VLLM / "vllm"
    folders = (DENSE_FOLDER, MOE_FOLDER, MAMBA_FOLDER)
    shipped = [path for folder in folders for path in (package / folder).glob("*.json")]
    assert len(answer["files"]) == len(shipped)
    for report in answer["files"]:
        assert "warning shared-memory" not in verdicts(report), report["path"]
        assert MAMBA_FOLDER not in report["path"] or not report["findings"]
    errors = collections.Counter(
        finding["code"] if "batched MoE kernel" not in finding["message"] else "batched"
        for report in answer["files"]
        for finding in report["findings"]
        if finding["severity"] == "error"
    )
    assert errors == {"dead-dtype": 9, "batched": 24}


def test_vllms_tables_for_other_kernels_are_not_faulted():
    tables = list(VLLM.glob("vllm/kernels/helion/configs/*/*.json"))
    answer = run_json("lint", *tables)
    assert [verdicts(report) for report in answer["files"]] == [["warning other-kernel"]] * 14


@pytest.mark.parametrize(
    "name, owner",
    [
        ("H=4096,E=36,N=2048,device_name=MXC500,dtype=int8_w8a8.json", "a fork of it may"),
        ("lora_shrink,K=4096,R=16,S=1,device=NVIDIA_H200.json", "SGLang's LoRA files"),
    ],
)
def test_another_engines_file_is_found_and_named_for_what_it_is(name, owner):
    save({"1": {"BLOCK_N": 16}, "stage1": {}}, f"out/{name}")
    [finding] = run_json("lint", "out", status=1)["files"][0]["findings"]
    assert owner in finding["message"]


def test_a_folder_is_searched_for_config_files_alone_and_no_state_is_made(state):
    save(table(), f"out/deeper/{DENSE}")
    save({}, "out/tunefleet-manifest.json")
    assert run("lint", "out", "--state", state).stdout == "1 file, 0 errors, 0 warnings\n"
    assert not state.exists()


def test_what_cannot_be_checked_is_bad_input():
    assert "holds no config file" in run("lint", ".", status=2).stderr
    assert "No such file" in run("lint", DENSE, status=2).stderr
    assert "1 MiB" in run("lint", save(" " * (2**20 + 1), DENSE), status=2).stderr


def confirm(log, status):
    for name in (DENSE, MOE):
        save(table(), f"out/{name}")
    answer = run_json("lint", "out", "--log", save(log, "server.log"), status=status)
    return [(report["loaded"], *verdicts(report)) for report in answer["files"]]


def test_a_log_confirms_which_files_were_loaded():
    assert confirm(loaded(f"/c/{MOE}") + loaded(f"/c/{DENSE}"), 0) == [(True,), (True,)]
    assert confirm(loaded(f"/c/{MOE}"), 0) == [(True,), (False, "warning not-asked-for")]
    assert confirm(loaded(f"/c/{MOE}") + missed(DENSE), 1) == [(True,), (False, "error not-found")]


def test_a_log_need_not_name_a_file_that_no_server_reads():
    own = save(table(), f"kernel=native-fp8-gemm,N=64,K=128,device_name={B70}.json")
    log = save(loaded(f"/c/{MOE}"), "server.log")
    answer = run_json("lint", own, save(table(), MOE), "--log", log)
    assert [verdicts(report) for report in answer["files"]] == [[], []]


def test_a_file_that_some_rank_missed_is_not_simply_confirmed():
    assert confirm(missed(MOE) + loaded(f"/c/{MOE}"), 0)[0] == (True, "warning missed-earlier")


def test_a_server_that_looks_for_another_name_is_noticed():
    """A tuner wrote N=128 while the server looked for N=256, so the tuning had no effect."""
    save(table(SPLIT_K=1), f"out/{moe_name(384, 128, ',dtype=int4_w4a16')}")
    wanted = moe_name(384, 256, ",dtype=int4_w4a16")
    done = run("lint", "out", "--log", save(missed(wanted), "server.log"), status=1)
    assert f"vLLM still misses {wanted}" in done.stderr
    assert "none of these files as loaded" in done.stderr


def test_a_server_that_calls_the_card_something_else_is_noticed():
    log = missed(moe_name(device="Intel(R)_Graphics_[0xe223]"))
    assert confirm(log, 1)[0] == (False, "error other-device")


def test_a_shipped_file_of_the_same_name_is_not_mistaken_for_ours():
    shipped = save(table(num_warps=8), f"vllm/{DENSE}").resolve()
    assert confirm(loaded(shipped), 1)[1] == (False, "error other-file")
