"""tunefleet on Intel's real Level Zero driver. No kernel's code runs there, so none is right."""

import json
import re
import subprocess

import pytest
from harness import BUILD, ROOT, assert_no_sanitizer_report, environment
from intel.stack import B70, FIRST_BUS, LAUNCH_US, ONEDNN, card_uuid, device, write_files
from native.protocol import NATIVE, Host, built_in, passes

pytestmark = pytest.mark.full

GEMM = built_in("native-fp8-gemm")
SMALL = {"N": 256, "K": 256}
PROBLEMS = {
    "native-fp8-gemm": SMALL,
    "native-wna16-gemm": SMALL | {"zero_points": 1},
    "native-fp8-moe": {"E": 4, "N": 128, "hidden": 256, "top_k": 2},
}
TUNE = ("tune", "--kernel=native-fp8-gemm", "--shape=256x256", "--batch-sizes=8", "--budget=2")


def run(program, *args, env, status=0):
    done = subprocess.run([program, *args], capture_output=True, text=True, env=environment(env))
    assert_no_sanitizer_report(done.stderr)
    assert done.returncode == status, done.stdout + done.stderr
    return done


def config_of(kernel, **changes):
    manifest = json.loads((kernel / "kernel.json").read_text())
    return manifest["default"] | manifest["backends"]["xpu"]["default"] | changes


def checks_of(part):
    return {finding["check"]: finding for finding in part["checks"]}


@pytest.fixture(scope="module")
def list_cards(stack):
    program = stack.program("list_cards")
    return lambda env: json.loads(run(program, env=env).stdout)


@pytest.fixture
def open_card(stack, scratch):
    def opened(index=0, **more):
        env = stack.environment(scratch, **more)
        return Host(scratch, device=device(index), program=stack.native, env=env)

    return opened


@pytest.mark.parametrize(
    ("masks", "expected"),
    [
        ({}, [0, 1, 2, 3]),
        ({"ZE_AFFINITY_MASK": "3,1"}, [1, 3]),
        ({"ZE_AFFINITY_MASK": "9,2,2"}, [2]),
        ({"ONEAPI_DEVICE_SELECTOR": "level_zero:0,2"}, [0, 2]),
        ({"ONEAPI_DEVICE_SELECTOR": "opencl:0;level_zero:gpu;!level_zero:1"}, [0, 2, 3]),
        ({"ZE_AFFINITY_MASK": "2,3", "ONEAPI_DEVICE_SELECTOR": "*:1"}, [3]),
    ],
)
def test_a_pin_shows_a_child_the_same_card(stack, scratch, list_cards, masks, expected):
    env = stack.environment(scratch, cards=4)
    cards = list_cards(env | masks)
    assert [card["uuid"] for card in cards] == [card_uuid(index) for index in expected]
    for card in cards:
        assert (card["pci_id"], card["simulated"]) == (B70, False) and "B70" in card["name"]
        (seen,) = list_cards(env | dict([card["pin"].split("=")]))
        assert seen["uuid"] == card["uuid"]


@pytest.mark.parametrize("reason", ["thermal", "pl1"])
def test_sysman_gives_the_clock_and_the_throttling(stack, scratch, database, reason):
    env = stack.environment(scratch)
    (clock,) = (scratch / "host/sys/devices").rglob("freq0")
    write_files(clock, {"act_freq": 1950, "throttle/status": 1, f"throttle/reason_{reason}": 1})
    done = run(stack.tunefleet, "doctor", "--json", "--db", database, env=env, status=1)
    health = checks_of(json.loads(done.stdout)["cards"][0])["health"]
    assert health["health"]["clock_mhz"] == 1950
    assert ("thermal" in health["message"]) == ("cooling" in health["fix"]) == (reason == "thermal")
    assert "throttling none" not in health["message"]


@pytest.mark.parametrize("name", PROBLEMS)
def test_each_path_is_loaded_launched_and_timed_on_its_own_card(open_card, scratch, name):
    kernel = built_in(name)
    configs = [
        config_of(kernel),
        config_of(kernel, TILE_M=1, WORK_M=1, SPLIT_K=16),
        config_of(kernel, XMX=0, TILE_K=32, WORK_M=4, WORK_N=4, grf_mode="default"),
    ]
    with open_card(1, cards=2) as host:
        timed = host.measure(kernel, PROBLEMS[name], 8, configs, check=False, samples=2)
        (checked,) = host.measure(kernel, PROBLEMS[name], 8, configs[:1])
    launches = 5 if "moe" in name else 1
    for result in timed:
        assert result["samples_us"] == pytest.approx([launches * LAUNCH_US] * 2), result
    assert [result["registers"] for result in timed] == [256, 256, 128]
    assert not passes(checked)
    buses = {line.split()[0] for line in (scratch / "launches").read_text().splitlines()}
    assert buses == {str(FIRST_BUS + 1)}


def test_the_driver_builds_spirv_where_there_is_no_ocloc(open_card):
    with open_card(PATH="/usr/bin:/bin") as host:
        config = config_of(GEMM, TILE_K=32, WORK_M=4)
        (result,) = host.measure(GEMM, SMALL, 8, [config], check=False, samples=1)
        assert result["samples_us"] == pytest.approx([LAUNCH_US])
        assert host.measurer.building == [0]


@pytest.mark.parametrize(("reset", "status"), [({}, "hang"), ({"XE_RESET": 1}, "device_lost")])
def test_a_launch_that_never_ends(open_card, reset, status):
    with open_card(XE_HANG=40, **reset) as host:
        request = host.request(GEMM, SMALL, 8, [config_of(GEMM)], check=False, samples=200)
        answer = host.measurer.call("measure", **request, timeout=3)
    assert (answer["status"], answer["fatal"]) == (status, True), answer


@pytest.mark.parametrize("name", ["native-fp8-gemm", "native-wna16-gemm"])
def test_onednn_is_timed_by_the_clock_that_times_our_kernels(open_card, stack, scratch, name):
    kernel = built_in(name)
    with open_card(**stack.with_onednn(scratch)) as host:
        for problem in (PROBLEMS[name], PROBLEMS[name] | {"N": 576}):
            ours, vendor = host.measure(
                kernel, problem, 64, [config_of(kernel), None], check=False, samples=3
            )
            assert vendor["status"] == "ok", vendor
            assert vendor["samples_us"] == pytest.approx(ours["samples_us"], rel=0.01)


def test_without_a_onednn_for_cards_the_answer_says_how_to_get_one(open_card):
    with open_card() as host:
        (vendor,) = host.measure(GEMM, SMALL, 8, [None])
    assert vendor["status"] == "unsupported"
    assert "pip install" in vendor["message"] and "TUNEFLEET_ONEDNN" in vendor["message"]


def test_nothing_is_published(stack, scratch, database, sql):
    flags = ("--db", database, "--out", scratch / "out")
    run(stack.tunefleet, *TUNE, *flags, env=stack.environment(scratch), status=1)
    assert not sql("SELECT * FROM releases") and not list(scratch.glob("out/*.json"))


def test_a_card_that_the_driver_refuses_never_leads_to_the_cpu(stack, scratch, database, sql):
    env = stack.environment(scratch, small_bar=True)
    for command in ((*TUNE, "--db", database), ("worker", f"--coordinator=ipc://{scratch}/none")):
        errors = run(stack.tunefleet, *command, env=env, status=1).stderr
        assert "Resizable BAR" in errors and "--devices cpu" in errors
    run(stack.tunefleet, *TUNE, "--db", database, "--devices=cpu", env=env)
    assert len(sql("SELECT * FROM campaigns")) == 1


def test_an_ocloc_that_cannot_compile_is_named_by_doctor_and_by_tune(stack, scratch, database):
    write_files(scratch, {"bin/ocloc": "#!/bin/sh\necho 'Loading of FCL library failed'; exit 1"})
    (scratch / "bin/ocloc").chmod(0o755)
    env = stack.environment(scratch, PATH=f"{scratch}/bin:/usr/bin:/bin")
    done = run(stack.tunefleet, "doctor", "--json", "--db", database, env=env, status=1)
    finding = checks_of(json.loads(done.stdout))["ocloc"]
    assert finding["status"] == "warning" and "FCL library" in finding["message"]
    assert "FCL library" in run(stack.tunefleet, *TUNE, "--db", database, env=env, status=1).stderr


def test_the_report_says_which_assumptions_held(stack, scratch, database):
    env = stack.environment(scratch, TUNEFLEET_ONEDNN=ONEDNN, TMPDIR=scratch)
    file = scratch / "report.json"
    done = run(stack.tunefleet, "doctor", "--db", database, "--report", file, env=env, status=1)
    report = json.loads(file.read_text())
    held = {one["name"]: one["held"] for one in report["assumptions"]}
    assert held["xmx-layout"] is held["native-fp8-moe on XMX, split"] is held["native"] is False
    assert held["vllm-moe"] is None and re.search("untested +vllm-moe", done.stdout)
    assert [one["status"]["state"] for one in report["campaigns"]] == ["failed"] * 9
    assert "builds for 8086:e223" in checks_of(report)["ocloc"]["message"]
    assert not list(scratch.glob("tunefleet-report-*"))


def test_check_bmg_shows_dpas_and_no_spills_in_each_default():
    env = {"TUNEFLEET_BUILD": BUILD, "CONFIGS": 2}
    output = run(ROOT / "scripts" / "check-bmg", env=env).stdout
    for entry in ("fp8_gemm", "wna16_gemm", "expert_gemm"):
        assert re.match(r"\w+ +256 +0 +0 +[1-9]\d* of", re.search(f"(?m)^{entry} .*", output)[0])
    assert "rmsnorm" in output and re.search(r"oneDNN +[1-9]\d* of \d+", output)


def test_the_inner_loop_is_what_the_disassembler_shows(stack, scratch):
    env = {"PATH": stack.path}
    run(NATIVE, "sources", GEMM, "xpu", scratch, env=env)
    (source,) = scratch.glob("*.cl")
    code, chip = scratch / "kernel.bin", ("-device", "bmg-g31")
    output = ("-out_dir", scratch, "-output", "kernel", "-output_no_suffix")
    options = ("-options", "-cl-std=CL1.2 -cl-intel-256-GRF-per-thread")
    run(stack.ocloc, "compile", "-file", source, *chip, *output, *options, env=env)
    run(stack.ocloc, "disasm", "-file", code, *chip, "-dump", scratch / "dump", env=env)
    lines = (scratch / "dump/.text.fp8_gemm.asm").read_text().splitlines()
    last = max(at for at, line in enumerate(lines) if "dpas" in line)
    end, label = next(
        (at, jump[1])
        for at, line in enumerate(lines)
        if at > last and (jump := re.search(r"jmpi +(L\d+)", line))
        if lines.index(f"{jump[1]}:") < last
    )
    loop = [line for line in lines[lines.index(f"{label}:") : end + 1] if not line.endswith(":")]
    counted = f"{sum('dpas' in line for line in loop)} of {len(loop)},"
    assert counted in run(NATIVE, "build", GEMM, B70, "0", env=env).stdout
