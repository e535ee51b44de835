"""The environment in which the real Level Zero loader finds the test driver (see driver.h)."""

import ctypes
import json
import subprocess

from harness import BUILD, DEPS, ROOT, assert_no_sanitizer_report, environment

LOADERS = ("system", "newer")


def reaches_sysman(loader):
    """Debian 12's loader has no way into Sysman."""
    return loader == "newer" or hasattr(ctypes.CDLL("libze_loader.so.1"), "zesInit")


def card_uuid(index):
    return f"7e570000-0000-0000-0000-{index:012x}"


def pocl_environment(scratch, loader="system"):
    """conda-forge's PoCL, which unlike Debian's has SPIR-V and sub-groups."""
    libraries = scratch / f"{loader}-loader"
    if not libraries.exists():
        libraries.mkdir()
        # PoCL and the newer loader both need a newer C++ library than the system's.
        files = [DEPS / "pocl" / "lib" / "libstdc++.so.6"]
        if loader == "newer":
            files += (DEPS / "ze" / "lib").glob("libze_*.so.1")
        assert len(files) > 1 or loader == "system", "run `make test` to install the newer loader"
        for file in files:
            (libraries / file.name).symlink_to(file)
    return {
        "LD_LIBRARY_PATH": libraries,
        "OCL_ICD_VENDORS": DEPS / "pocl" / "etc" / "OpenCL" / "vendors",
        "ASAN_OPTIONS": f"suppressions={ROOT}/tests/cards/overlaps.txt",
        "LSAN_OPTIONS": f"suppressions={ROOT}/tests/cards/leaks.txt:print_suppressions=0",
    }


def onednn_environment(scratch):
    """A oneDNN 3. The sanitizers load a C++ library before it can, so that must be a newer one."""
    return {**pocl_environment(scratch), "TUNEFLEET_ONEDNN": DEPS / "ze"}


def driver_environment(scratch, cards=1, faults="", loader="newer"):
    """`scratch / "faults"` gets a file for each fault that strikes."""
    (scratch / "faults").mkdir(exist_ok=True)
    return {
        **pocl_environment(scratch, loader),
        "ZE_ENABLE_ALT_DRIVERS": BUILD / "libze_test_driver.so",
        "ZE_ENABLE_VALIDATION_LAYER": 1,
        "ZE_ENABLE_PARAMETER_VALIDATION": 1,
        "ZE_AFFINITY_MASK": "",
        "CUDA_VISIBLE_DEVICES": "",
        "POCL_CACHE_DIR": BUILD / "test-driver-cache",
        "POCL_CPU_MAX_CU_COUNT": 1,
        "TEST_DRIVER_CARDS": cards,
        "TEST_DRIVER_FAULTS": faults,
        "TEST_DRIVER_STATE": scratch / "faults",
    }


def run_program(name, *args, env, status=0):
    done = subprocess.run(
        [BUILD / name, *args], capture_output=True, text=True, env=environment(env), timeout=900
    )
    assert_no_sanitizer_report(done.stderr)
    assert done.returncode == status, done.stdout + done.stderr
    return done


def list_cards(*selection, env):
    return json.loads(run_program("list_cards", *selection, env=env).stdout)
