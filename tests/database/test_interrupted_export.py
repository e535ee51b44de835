"""`export --install` is killed before each change that it makes to a folder, and run again."""

import itertools
import shutil
import signal

import pytest
from database.store import cell, config, contents, dense, dense_name, vllm_bytes
from harness import BUILD, run
from models.vllm_loaders import DENSE_FOLDER


@pytest.mark.parametrize("then", ["the same again", "a rollback"])
def test_the_originals_come_back_wherever_it_was_killed(store, package, then):
    folder = package / DENSE_FOLDER
    originals = {dense_name(256): vllm_bytes({1: config(128), 64: config(128)})}
    store.release(cell(dense(128)))
    store.release(cell(dense(256)), cell(dense(384)), cell(dense(128), winner=config(32)))

    def install(release, status=0, **env):
        return run(
            "export", "--install", "--vllm", package, "--release", release, status=status, env=env
        )

    def begin():
        shutil.rmtree(folder)
        folder.mkdir()
        for name, content in originals.items():
            (folder / name).write_bytes(content)
        install(1)
        return contents(folder, "*")

    first = begin()
    install(2)
    second = contents(folder, "*")
    killer = {
        "LD_PRELOAD": BUILD / "libkill_at_change.so",
        "ASAN_OPTIONS": "verify_asan_link_order=0",
    }
    for step in itertools.count(1):
        begin()
        if install(2, None, KILL_AT=step, **killer).returncode != -signal.SIGKILL:
            break
        if then == "the same again":
            install(2)
            assert contents(folder, "*") == second, step
        install(1)
        assert contents(folder) == {name: first[name] for name in first if "=" in name}, step
    assert step > 6
