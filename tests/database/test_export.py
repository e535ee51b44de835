import json
import shlex

import pytest
from database.store import (
    B70,
    B70_BY_ID,
    DEFAULT,
    H100,
    MANIFEST,
    cell,
    config,
    contents,
    dense,
    dense_name,
    moe,
    moe_name,
    vllm_bytes,
)
from harness import run, run_json
from models.vllm_loaders import Server

QWEN = ("--model", "qwen3-30b-a3b-fp8", "--batch-sizes", "1,16")
BLOCK_MOE = moe(quant="fp8-block", block_n=128, block_k=128)
BLOCK_SUFFIX = ",dtype=fp8_w8a8,block_shape=[128,128]"
QWEN_PROBLEMS = (dense(5120, 2048), dense(2048, 4096), BLOCK_MOE)
QWEN_FILES = {dense_name(5120, 2048), dense_name(2048, 4096), moe_name(BLOCK_SUFFIX)}


def qwen_cells():
    return [cell(problem, batch) for problem in QWEN_PROBLEMS for batch in (1, 16)]


def test_files_have_the_bytes_that_vllm_s_scripts_write(store, out):
    """Keys sorted as text change which entry serves a batch size halfway between two."""
    winners = {128: config(64), 16: config(grf_mode="256"), 2: config(32)}
    notes = {"file_keys": {"triton_version": "3.6"}, "entry_keys": {"SPLIT_K": 1}}
    store.release(
        *(cell(batch=batch, winner=winner) for batch, winner in winners.items()),
        cell(
            moe(quant="w4a16", group_size=128),
            winner={"GROUP_SIZE_M": 1, "BLOCK_SIZE_M": 16},
            notes=notes,
        ),
    )
    run("export", "--out", out)
    grouped = {1: {"BLOCK_SIZE_M": 16, "GROUP_SIZE_M": 1, "SPLIT_K": 1}}
    assert contents(out) == {
        dense_name(): vllm_bytes(winners),
        moe_name(",dtype=int4_w4a16"): vllm_bytes(grouped, triton_version="3.6"),
    }
    assert {path.name for path in out.iterdir()} == {*contents(out), MANIFEST}
    assert {path.stat().st_mode & 0o777 for path in out.iterdir()} == {0o644}


def test_the_default_is_written_where_it_wins(store, out):
    """Without an entry of its own, M=1 would be served by the slower config of M=16."""
    store.release(cell(winner=DEFAULT, origin="default", time_us=20.0), cell(batch=16))
    run("export", "--out", out)
    assert contents(out) == {dense_name(): vllm_bytes({1: DEFAULT, 16: config()})}


def test_a_model_gets_exactly_its_files(store, out):
    store.release(*qwen_cells(), cell())
    printed = run("export", *QWEN, "--out", out).stdout
    assert set(contents(out)) == QWEN_FILES
    assert f"VLLM_TUNED_CONFIG_FOLDER={out}" in printed and "utils/configs" in printed
    assert printed.count("2.00x") == 2 * 4


def test_missing_cells_are_listed_with_the_command_that_tunes_them(store, out):
    """Truncated files slowed servers down, and nothing had said that they were truncated."""
    store.release(*qwen_cells()[:3])
    summary = run_json("export", *QWEN, "--out", out, "--device", "Pro B70", status=1)
    assert [(gap["problem"], gap["batches"]) for gap in summary["missing"]] == [
        (dense(2048, 4096), [16]),
        (BLOCK_MOE, [1, 16]),
    ]
    assert shlex.split(summary["command"]) == ["tunefleet", "tune", *QWEN, "--device", "Pro B70"]
    assert summary["held_back"] == [dense_name(2048, 4096)]
    assert set(contents(out)) == {dense_name(5120, 2048)}

    assert "tunefleet tune --model" in run("export", *QWEN, "--out", out, "--partial").stdout
    assert set(contents(out)) == {dense_name(5120, 2048), dense_name(2048, 4096)}


def test_with_no_release_every_cell_is_missing(store, out):
    secret = store.uri + "&password=hunter2"
    done = run("export", *QWEN, "--out", out, "--db", secret, status=1)
    assert "6 cells are missing" in done.stderr
    assert "--db URI" in done.stdout and "hunter2" not in done.stdout


def test_a_missing_shape_names_the_flag_that_would_find_it(store, out):
    store.release(cell(dense(dtype="float16")))
    store.release(cell(dense(64, 128)), kernel="native-fp8-gemm")
    shapes = ("--shape", "576x2048", "--shape", "64x128")
    printed = run("export", *shapes, "--out", out, status=1).stdout
    assert "dtype=float16" in printed and "--kernel native-fp8-gemm" in printed
    run("export", "--kernel", "native-fp8-gemm", "--out", out)
    assert [name.split(",")[0] for name in contents(out)] == ["kernel=native-fp8-gemm"]


def test_an_upgrade_makes_entries_stale(store, out):
    """A Triton upgrade nearly halved a server's speed while its old configs stayed in use."""
    store.release(cell())
    store.release(cell(dense(64, 128)), triton="3.7")
    wanted = ("export", "--shape", "576x2048", "--batch-sizes", 1, "--out", out)
    done = run(*wanted, status=1)
    assert "triton was 3.6 and is 3.7" in done.stdout and "1 cell is stale" in done.stderr
    run(*wanted, "--partial")
    assert run_json("export", "--out", out)["command"] == "tunefleet recheck"


def test_a_b70_is_exported_under_either_name_or_both(store, scratch):
    store.release(cell())
    for index, (flags, devices) in enumerate(
        [
            ([], [B70]),
            (["--device-name", B70_BY_ID], [B70_BY_ID]),
            (["--device-name", "all", "--device-name", B70], [B70, B70_BY_ID]),
        ]
    ):
        run("export", "--device", B70_BY_ID, *flags, "--out", scratch / str(index))
        expected = {dense_name(device=device): vllm_bytes({1: config()}) for device in devices}
        assert contents(scratch / str(index)) == expected


def test_files_tuned_under_two_drivers_are_found_under_both(store, out):
    store.release(cell())
    store.release(cell(dense(64, 128)), device=B70_BY_ID)
    run("export", "--out", out)
    assert len(contents(out)) == 4


def test_files_take_the_name_that_the_server_looked_for(store, package, scratch):
    """A tuner wrote one name while the server looked for another, so tuning had no effect."""
    store.release(cell())
    store.release(cell(winner=config(32)), device=H100)
    server = Server(package, B70_BY_ID)
    assert server.dense(576, 2048, 128, 128) is None
    (scratch / "log").write_text(server.log)
    run("export", "--from-log", scratch / "log", "--batch-sizes", 1, "--install", "--vllm", package)
    assert server.dense(576, 2048, 128, 128) == {1: config()}


def test_a_slash_in_a_device_name_is_no_folder(store, out):
    """MI50/MI60 was taken for a directory."""
    store.release(cell(), device="AMD Instinct MI50/MI60")
    run("export", "--out", out)
    warned = run("export", "--out", out, "--device-name", "../../up").stderr
    assert "not known to be a name" in warned
    assert set(contents(out)) == {
        dense_name(device="AMD_Instinct_MI50_MI60"),
        dense_name(device=".._.._up"),
    }


def test_a_stored_name_cannot_leave_the_folder(store, sql, out):
    store.release(cell())
    sql("UPDATE files SET name = '../' || name")
    run("export", "--out", out, status=2)
    assert not contents(out.parent) and not contents(out)


def test_only_moe_files_fold_the_h200_family(store, out):
    store.release(cell(), cell(moe()), device="NVIDIA H200 NVL")
    run("export", "--out", out)
    assert set(contents(out)) == {dense_name(device="NVIDIA_H200_NVL"), moe_name("", "NVIDIA_H200")}


@pytest.mark.parametrize(
    ("how", "note"),
    [
        ({"simulated": True}, "simulated times say nothing"),
        ({"kernel": "native-fp8-gemm"}, "vLLM reads no config file"),
    ],
)
def test_only_real_times_of_vllm_s_kernel_get_its_names(store, out, package, how, note):
    store.release(cell(), **how)
    assert note in run("export", "--out", out, "--device-name", "all").stdout
    assert [name[:7] for name in contents(out)] == ["kernel="] * 2
    refusal = run("export", "--install", "--vllm", package, status=1).stderr
    assert "nothing was installed" in refusal and not list(package.rglob("*.json"))


def test_dense_wna16_says_that_vllm_reads_no_file(store, out):
    problem = {"N": 256, "K": 512, "bits": 4, "group_size": 128, "zero_points": 0, "g_idx": 0}
    store.release(cell({**problem, "dtype": "bfloat16"}), kernel="native-wna16-gemm")
    assert "vLLM reads no config file for dense wNa16" in run("export", "--out", out).stdout
    (name,) = contents(out)
    assert name.startswith("kernel=native-wna16-gemm,N=256,K=512,")


@pytest.mark.parametrize("difference", [{"hidden": 4096}, {"top_k": 4}, {"group_size": 64}])
def test_two_models_with_one_file_name_never_overwrite(store, scratch, difference):
    first = moe(quant="w4a16", group_size=128)
    second = {**first, **difference}
    store.release(cell(first), cell(second, winner=config(32)))
    name = moe_name(",dtype=int4_w4a16")

    def export(problem, folder, status):
        shape = ",".join(f"{key}={value}" for key, value in problem.items())
        flags = ("--moe-shape", shape, "--batch-sizes", 1) if problem else ()
        return run("export", *flags, "--out", scratch / folder, status=status)

    export(second, "apart", 0)
    ((key, value),) = difference.items()
    for done in (export(first, "apart", 1), export({}, "apart", 1), export({}, "together", 1)):
        assert f"{key}={value}" in done.stderr and f"{key}={first[key]}" in done.stderr
    assert contents(scratch / "apart") == {name: vllm_bytes({1: config(32)})}
    assert contents(scratch / "together") == {name: vllm_bytes({1: config()})}


def test_the_routing_is_recorded(store, out):
    """Configs tuned under uniform routing were taken to hold for real traffic."""
    store.release(cell(moe(routing="skewed")))
    assert "routing=skewed" in run("export", "--out", out).stdout
    record = json.loads((out / MANIFEST).read_text())["files"][moe_name()]
    assert record["problem"]["routing"] == "skewed"


def test_default_tuned_and_vendor_stand_side_by_side(store, out):
    eager = {"default_eager_us": 31.0, "eager_us": 30.0}
    store.release(
        cell(batch=1, vendor_us=4.0, **eager),
        cell(batch=2, vendor_us=9.95, default_eager_us=25.0, eager_us=15.0),
        cell(dense(64, 128), vendor_note="N is too small", notes={"caveat": "Not on C++."}),
    )
    (file, _) = run_json("export", "--out", out)["files"]
    assert (file["vendor_wins"], file["launch_hides_gain"]) == ([1], [1])
    printed = " ".join(run("export", "--out", out).stdout.split())
    assert "N=576 K=2048 2/2 20.0 10.0 6.31 2.00x 2.00x 0.63x, loses 1/2" in printed
    assert "all 3/3 20.0 10.0 - 2.00x" in printed, "a mean over other cells cannot be compared"
    assert "wins 1 of 2 cells, and is 1.59x faster overall" in printed
    assert "No vendor time for 1 cell: N is too small." in printed
    assert "In 1 cell the launch hides" in printed and "For 1 cell: Not on C++." in printed


def test_bad_usage_is_refused_before_anything_is_written(store, scratch, out):
    store.release(cell())
    (scratch / "file").touch()
    for flags, cause in [
        ([], "--out DIR"),
        (["--out", scratch / "file" / "below"], "choose another --out"),
        (["--out", out, "--device-name", "a,b"], "comma"),
        (["--out", out, "--install"], "no vLLM found"),
        (["--install", "--container", "vllm"], "needs --out"),
        (["--out", out, "--container", "vllm\nRUN true"], "image's name"),
        (["--out", out, "--device", "a100"], "nothing is stored"),
        (["--out", out, "--kernel", "vllm-moe"], "nothing of the kernel"),
    ]:
        assert cause in run("export", *flags, status=2).stderr
    assert not contents(out, "*")
