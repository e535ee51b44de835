"""Discovery and health, through the real Level Zero loaders and a stand-in for NVML."""

import os
import re
import subprocess
import sys
from pathlib import Path

import pytest
from cards.fake_cards import LOADERS, card_uuid, driver_environment, list_cards, run_program
from harness import BUILD

UNKNOWN = {
    "clock_mhz": None,
    "temperature_c": None,
    "power_w": None,
    "throttled": None,
    "throttle": None,
    "other_processes": None,
    "lost": False,
}


def may_see_every_process():
    capabilities = re.search(r"CapEff:\s*(\w+)", Path("/proc/self/status").read_text())[1]
    return bool(int(capabilities, 16) >> 19 & 1)


@pytest.fixture
def bystander(scratch):
    """Starts a process that is no descendant of the program under test."""
    started = []

    def start(mapped="nothing"):
        (scratch / mapped).write_text("x")
        code = "import mmap, sys; f = open(sys.argv[1], 'r+'); m = mmap.mmap(f.fileno(), 0)"
        command = [sys.executable, "-c", f"{code}; print(flush=True); input()", scratch / mapped]
        started.append(subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE))
        started[-1].stdout.readline()
        return started[-1].pid

    yield start
    for process in started:
        process.communicate(b"\n")


@pytest.mark.parametrize("loader", LOADERS)
def test_each_card_is_found_and_marked_simulated(scratch, loader):
    cards = list_cards(env=driver_environment(scratch, cards=3, loader=loader))
    assert [card["uuid"] for card in cards] == [card_uuid(i) for i in range(3)]
    assert [card["pin"] for card in cards] == [f"ZE_AFFINITY_MASK={i}" for i in range(3)]
    assert cards[2]["pci_address"] == "7e57:02:00.0"
    for card in cards:
        assert (card["backend"], card["simulated"], card["memory_bytes"]) == ("xpu", True, 2 << 30)
        assert "B70" not in card["name"] + card["model"]


def test_a_new_loader_copes_with_an_old_driver(scratch):
    cards = list_cards(env=driver_environment(scratch, cards=2) | {"TEST_DRIVER_OLD": 1})
    assert [card["uuid"] for card in cards] == [card_uuid(0), card_uuid(1)]


@pytest.mark.parametrize("loader", LOADERS)
@pytest.mark.parametrize("mask", ["", "1,2,3"])
def test_pins_count_across_product_families(scratch, loader, mask):
    env = driver_environment(scratch, 4, "0:integrated,2:older", loader)
    cards = list_cards("xpu,integrated", env=env | {"ZE_AFFINITY_MASK": mask})
    pins = {card["uuid"]: card["pin"] for card in cards}
    order = list(enumerate([1, 2, 3, 0]))[1 if mask else 0 :]
    assert pins == {card_uuid(card): f"ZE_AFFINITY_MASK={index}" for index, card in order}


@pytest.mark.parametrize(
    ("selection", "expected"),
    [
        ([], [1, 2]),
        (["xpu"], [1, 2]),
        (["1"], [2]),
        (["integrated, 0"], [1, 0]),
        ([card_uuid(2).upper() + ",1"], [2]),
    ],
)
def test_devices_narrows_the_cards_and_integrated_ones_are_left_out(scratch, selection, expected):
    cards = list_cards(*selection, env=driver_environment(scratch, 3, "0:integrated"))
    assert [card["uuid"] for card in cards] == [card_uuid(i) for i in expected]


@pytest.mark.parametrize("selection", ["1", "-1", "cuda", "integrated", "0,x", ""])
def test_a_selection_that_names_no_card_lists_those_that_exist(scratch, selection):
    done = run_program("list_cards", selection, env=driver_environment(scratch), status=2)
    assert f"0 (xpu {card_uuid(0)})" in done.stderr


@pytest.mark.parametrize("loader", LOADERS)
@pytest.mark.parametrize(("cards", "faults"), [(0, ""), (1, "0:integrated")])
def test_without_a_discrete_gpu_there_is_the_cpu(scratch, loader, cards, faults):
    (cpu,) = list_cards(env=driver_environment(scratch, cards, faults, loader))
    assert (cpu["backend"], cpu["simulated"], cpu["health"]) == ("cpu", False, UNKNOWN)


def test_simulated_cards():
    cards = list_cards(env={"TUNEFLEET_SIMULATED_CARDS": 3})
    assert len({card["uuid"] for card in cards}) == 3
    assert all(card["simulated"] and card["backend"] == "cpu" for card in cards)
    done = run_program("list_cards", env={"TUNEFLEET_SIMULATED_CARDS": "many"}, status=2)
    assert "TUNEFLEET_SIMULATED_CARDS" in done.stderr


def test_sysman_readings(scratch, bystander):
    env = driver_environment(scratch, 5, "1:capped,2:throttle,3:denied,4:stranger")
    (scratch / "faults" / "2.timed").touch()
    env |= {"ZE_AFFINITY_MASK": "1,2,3,4", "TEST_DRIVER_STRANGER": bystander()}
    capped, hot, denied, shared = (card["health"] for card in list_cards(env=env))
    assert capped == {
        "clock_mhz": 2001,
        "temperature_c": 51,
        "power_w": 100,
        "throttled": False,
        "throttle": "power-cap",
        "other_processes": 0 if may_see_every_process() else None,
        "lost": False,
    }
    assert (hot["throttled"], hot["throttle"]) == (True, "thermal")
    assert denied == UNKNOWN
    assert (shared["other_processes"], shared["throttle"]) == (1, "none")


def nvml_environment(scratch, **more):
    env = driver_environment(scratch, cards=0, loader="system")
    return env | {"LD_LIBRARY_PATH": BUILD / "test-nvml", "CUDA_VISIBLE_DEVICES": "0", **more}


def test_an_nvidia_card(scratch):
    (card,) = list_cards(env=nvml_environment(scratch, TEST_NVML_REASONS="5"))
    assert (card["backend"], card["pin"]) == ("cuda", "CUDA_VISIBLE_DEVICES=GPU-aaaa0000")
    assert (card["pci_id"], card["pci_address"]) == ("10de:0001", "7e57:3b:00.0")
    assert (card["memory_bytes"], card["driver"]) == (1000, "1.2.3")
    assert card["health"] == UNKNOWN | {
        "clock_mhz": 1500,
        "power_w": 250.5,
        "throttled": False,
        "throttle": "power-cap",
        "other_processes": 0,
    }
    (card,) = list_cards(env=nvml_environment(scratch, TEST_NVML_REASONS="24"))
    assert (card["health"]["throttled"], card["health"]["throttle"]) == (True, "power-cap,thermal")


@pytest.mark.parametrize(
    ("mask", "expected"),
    [
        ("1,0", ["GPU-aaaa2222", "GPU-aaaa0000"]),
        ("GPU-aaaa2", ["GPU-aaaa2222"]),
        ("0,-1,1", ["GPU-aaaa0000"]),
        ("GPU-aaaa", ["cpu"]),
        ("", ["cpu"]),
    ],
)
def test_cuda_visible_devices(scratch, mask, expected):
    cards = list_cards(env=nvml_environment(scratch, CUDA_VISIBLE_DEVICES=mask))
    assert [card["uuid"] for card in cards] == expected


def test_a_process_number_from_another_namespace_is_no_stranger(scratch, bystander):
    def others(pid):
        (card,) = list_cards(env=nvml_environment(scratch, TEST_NVML_PID=pid))
        return card["health"]["other_processes"]

    assert [others(pid) for pid in (2**22 + 1, 0, os.getpid(), bystander())] == [None] * 4
    assert others(bystander(mapped="libcuda.so.1")) == 1
