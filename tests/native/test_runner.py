"""What tunefleet-native answers a worker (docs/runners.md)."""

import shutil
import subprocess

import pytest
from harness import BUILD, without_opencl
from native.protocol import (
    CPU,
    PLANTED,
    RMSNORM,
    Host,
    Process,
    built_in,
    copy_kernel,
    default_config,
    passes,
)

PROBLEM = {"N": 144, "K": 256}
ROWS = {"hidden": 100}
CONFIG = default_config(RMSNORM)


def flaws(*names):
    return [{"FLAW": name} for name in names]


def test_each_planted_error_shows_in_its_own_figure(host):
    configs = flaws("wrong_element", "unwritten_row", "past_the_end", "wrong_scale", "spoils_input")
    *flawed, right = host.measure(PLANTED, PROBLEM, 5, configs + flaws("slow"), samples=2)
    assert passes(right) and len(right["samples_us"]) == 2
    assert not any(passes(result) or result["samples_us"] for result in flawed)
    element, row, past, scale, _ = (result["check"] for result in flawed)
    assert row["non_finite"] == PROBLEM["N"]
    assert not past["guards_intact"] and past["worst_patch"] < 2e-2
    assert min(element["worst_patch"], scale["worst_patch"]) > 0.05


def test_one_wrong_element_is_found_where_the_overall_error_hides_it(host):
    (result,) = host.measure(PLANTED, {"N": 1024, "K": 256}, 256, flaws("wrong_element"))
    assert result["check"]["relative_l2"] < 2e-2 < result["check"]["worst_patch"]


def test_a_cutoff_leaves_one_sample(host):
    (cut,) = host.measure(RMSNORM, ROWS, 3, [CONFIG], samples=5, cutoff_us=1e-3)
    (whole,) = host.measure(RMSNORM, ROWS, 3, [CONFIG], samples=5, cutoff_us=1e9, eager=True)
    assert (len(cut["samples_us"]), len(whole["samples_us"])) == (1, 5)
    assert min(whole["eager_us"]) > 0


def test_the_default_is_the_reference_of_a_custom_kernel(host):
    # Halving never reaches some lanes of a count that is no power of two.
    right, wrong = host.measure(RMSNORM, ROWS, 3, [CONFIG, {"LANES": 6, "ROWS": 2}])
    assert passes(right) and not passes(wrong)


def test_a_default_that_proves_nothing_is_no_reference(host, scratch):
    idle = copy_kernel(RMSNORM, scratch / "idle", replace={"rmsnorm.cl": ("row < M", "row < 1")})
    (result,) = host.measure(idle, ROWS, 3, [CONFIG])
    assert result["status"] == "wrong"
    assert "left 200 values of y unwritten" in result["message"]


def test_only_what_changes_the_code_changes_the_key(host):
    gemm = built_in("native-fp8-gemm")

    def key(problem, batch=1, **changes):
        (trial,) = host.plan(gemm, problem, batch, default_config(gemm, **changes))["trials"]
        return trial["binaries"]

    assert key(PROBLEM) == key({"N": 7168, "K": 2048}, 4096) == key(PROBLEM, BAND=8)
    assert key(PROBLEM) != key(PROBLEM, TILE_K=64)
    assert key(PROBLEM) != key(PROBLEM | {"dtype": "float16"})


def test_a_compile_error_names_the_line_of_the_file(host, scratch):
    broken = copy_kernel(RMSNORM, scratch / "broken", replace={"rmsnorm.cl": ("rsqrt", "rsqr")})
    line = (RMSNORM / "rmsnorm.cl").read_text().split("rsqrt")[0].count("\n") + 1
    (recipe,) = host.plan(broken, ROWS, 1, CONFIG)["recipes"].values()
    answer = host.compiler.call("compile", kernel=broken, recipe=recipe, folder=scratch)
    assert answer["status"] == "compile_error" and f"rmsnorm.cl:{line}:" in answer["message"]


def test_a_cell_that_cannot_fit_is_refused_before_it_is_made(host):
    request = host.request(PLANTED, {"N": 1 << 20, "K": 1 << 20}, 1, [])
    answer = host.measurer.call("measure", **request)
    assert answer["status"] == "out_of_memory" and "GB" in answer["message"]


def test_a_damaged_binary_and_a_hang_are_blamed_on_their_candidates(host, scratch):
    request = host.request(PLANTED, PROBLEM, 1, flaws("slow"))
    ((key, folder),) = request["candidates"][0]["binaries"].items()
    damaged = request["candidates"][0]["binaries"][key] = shutil.copytree(folder, scratch / "copy")
    (damaged / "program.bin").write_bytes((folder / "program.bin").read_bytes()[:-100])
    with Process("measure", scratch) as runner:
        assert runner.ok("measure", **request)["candidates"][0]["corrupt"]
        request["candidates"] += host.request(PLANTED, PROBLEM, 1, flaws("hang"))["candidates"]
        answer = runner.call("measure", timeout=0.1, **request)
        assert (answer["status"], answer["fatal"], runner.running[-1]) == ("hang", True, 1)


@pytest.fixture
def nvidia(scratch):
    """As in a container, which has the driver's library but no ICD file for it."""
    forward_to_pocl = ["cc", "-shared", "-Wl,--no-as-needed", "-l:libpocl.so.2"]
    subprocess.run([*forward_to_pocl, "-o", scratch / "libnvidia-opencl.so.1"], check=True)
    return {
        "LD_LIBRARY_PATH": scratch,
        "LD_PRELOAD": BUILD / "libnvidia_disguise.so",
        "ASAN_OPTIONS": "verify_asan_link_order=0",
        **without_opencl(scratch),
    }


def test_an_nvidia_card_is_found_by_its_uuid(scratch, nvidia):
    card = CPU | {"backend": "cuda", "uuid": "GPU-7e577e57-7e57-7e57-7e57-7e577e577e57"}
    with Host(scratch, device=card, env=nvidia) as host:
        (result,) = host.measure(RMSNORM, ROWS, 3, [CONFIG], samples=1)
    assert passes(result) and (result["registers"], result["spill_bytes"]) == (96, 24)
    with Process("measure", scratch, card | {"uuid": "GPU-1234"}, env=nvidia) as runner:
        assert "none of OpenCL's 2 cuda devices has the UUID GPU-1234" in runner.opened["message"]
