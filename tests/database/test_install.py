"""Exports into folders that already hold files: a vLLM package, or an earlier export."""

import json
import os
import re
import subprocess

from database.store import (
    B70,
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
from models.vllm_loaders import DENSE_FOLDER, MOE_FOLDER, Server

SHIPPED = vllm_bytes({1: config(128), 512: config(256)})


def test_vllm_s_own_loaders_find_what_is_installed(store, package):
    store.release(cell(), cell(moe(), notes={"file_keys": {"triton_version": "3.6"}}))
    assert "restarted" in run("export", "--install", "--vllm", package).stdout
    server = Server(package, B70)
    assert server.dense(576, 2048, 128, 128) == server.moe(128, 768, None) == {1: config()}
    assert server.log.count("Using configuration from") == 2


def test_merging_keeps_the_other_batch_sizes_and_a_copy(store, package):
    """Tuning one batch size overwrote the file, and left it with one entry."""
    folder = package / DENSE_FOLDER
    (folder / dense_name()).write_bytes(SHIPPED)
    store.release(cell(batch=1), cell(batch=16))
    for _ in range(2):
        (change,) = run_json("export", "--install", "--vllm", package)["changes"]
        assert change["kept_batches"] == [512]
        assert contents(folder, "N=*") == {
            dense_name(): vllm_bytes({1: config(), 16: config(), 512: config(256)}),
            dense_name() + ".backup-1": SHIPPED,
        }


def test_a_rollback_brings_back_what_was_replaced(store, package):
    folder = package / DENSE_FOLDER
    for name in (dense_name(), dense_name(64, 128)):
        (folder / name).write_bytes(SHIPPED)
    install = ("export", "--install", "--vllm", package)
    store.release(cell())
    run(*install)
    before = contents(folder, "*")
    store.release(cell(batch=16), cell(batch=512), cell(dense(64, 128)), cell(moe()))
    run(*install)
    assert contents(folder, "*") != before

    run("rollback", 1)
    printed = run(*install).stdout
    assert "Put back" in printed and "Removed" in printed
    assert contents(folder, "*") == before
    assert not contents(package / MOE_FOLDER, "*")


def test_a_file_edited_by_hand_is_never_lost(store, out):
    store.release(cell())
    store.release(cell(dense(64, 128)))
    run("export", "--out", out)
    for name in contents(out):
        (out / name).write_bytes(SHIPPED)
    run("export", "--release", 1, "--out", out)
    assert contents(out, "N=*") == {
        dense_name(): vllm_bytes({1: config(), 512: config(256)}),
        dense_name() + ".backup-1": SHIPPED,
        dense_name(64, 128): SHIPPED,
    }


def test_merging_never_keeps_an_entry_that_gives_wrong_numbers(store, out):
    """A K tile above the quantisation block gave wrong output without any error."""
    out.mkdir()
    there = {2: config(BLOCK_SIZE_K=256), 4: config(32)}
    (out / dense_name()).write_bytes(vllm_bytes(there).decode().encode("utf-16"))
    (out / dense_name(64, 128)).write_text('{"1": {"BLOCK')
    store.release(cell(), cell(dense(64, 128)))
    assert run("export", "--out", out).stderr.count("are not kept") == 2
    assert contents(out) == {
        dense_name(): vllm_bytes({1: config(), 4: config(32)}),
        dense_name(64, 128): vllm_bytes({1: config()}),
    }
    assert len(contents(out, "*.backup-1")) == 2


def test_kept_int4_entries_have_split_k(store, out):
    out.mkdir()
    name = moe_name(",dtype=int4_w4a16")
    (out / name).write_bytes(vllm_bytes({8: config(SPLIT_K=1)}))
    store.release(cell(moe(quant="w4a16", group_size=128), notes={"entry_keys": {"SPLIT_K": 1}}))
    run("export", "--out", out)
    entries = json.loads((out / name).read_text())
    assert {batch: entry["SPLIT_K"] for batch, entry in entries.items()} == {"1": 1, "8": 1}


def test_exports_at_once_leave_one_whole_manifest(store, out, spawn):
    sizes = [128, 256, 384, 512]
    store.release(*(cell(dense(n, 128)) for n in sizes))
    exports = [
        spawn("export", "--shape", f"{n}x128", "--batch-sizes", 1, "--out", out) for n in sizes
    ]
    assert [export.wait() for export in exports] == [0] * 4
    assert set(json.loads((out / MANIFEST).read_text())["files"]) == set(contents(out))
    assert len(list(out.iterdir())) == 5


def test_a_damaged_manifest_is_not_overwritten(store, out):
    store.release(cell())
    out.mkdir()
    (out / MANIFEST).write_text("[]")
    assert "remove the folder's manifest" in run("export", "--out", out, status=2).stderr
    assert contents(out, "*") == {MANIFEST: b"[]"}


def test_the_variable_that_hides_an_installed_file_is_named(store, out, package):
    store.release(cell(moe()))
    out.mkdir()
    (out / moe_name()).write_bytes(SHIPPED)
    done = run("export", "--install", "--vllm", package, env={"VLLM_TUNED_CONFIG_FOLDER": out})
    assert "VLLM_TUNED_CONFIG_FOLDER is set" in done.stderr


def python_with(package):
    """A PATH whose python3 has `package` installed."""
    home = package.parent.parent / "venv"
    subprocess.run(["python3", "-m", "venv", "--without-pip", home], check=True)
    (site,) = home.glob("lib/*/site-packages")
    (site / "vllm.pth").write_text(str(package.parent))
    return f"{home}/bin:{os.environ['PATH']}"


def test_the_container_layer_puts_each_file_where_its_loader_looks(store, scratch, package):
    out = scratch / "my 'configs'"
    out.mkdir()
    (out / "Containerfile").write_text("FROM mine")
    store.release(cell(), cell(moe()))
    run("export", "--out", out, "--container", "intel/vllm:0.35-xpu")
    assert (out / "Containerfile.backup-1").read_text() == "FROM mine"

    layer = (out / "Containerfile").read_text()
    assert "ARG BASE=intel/vllm:0.35-xpu\n" in layer
    (inside,) = re.findall(r"^COPY \*\.json (.*)/$", layer, re.M)
    assert f"ENV VLLM_TUNED_CONFIG_FOLDER={inside}\n" in layer
    # The image's working folder holds a second copy of vLLM, which the server does not use.
    (scratch / "work" / "vllm").mkdir(parents=True)
    (scratch / "work" / "vllm" / "__init__.py").touch()
    variables = {"PATH": python_with(package), "VLLM_TUNED_CONFIG_FOLDER": out}
    script = layer.split("\nRUN ")[1].replace("\\\n", "")
    subprocess.run(["sh", "-c", script], env=variables, cwd=scratch / "work", check=True)
    server = Server(package, B70, tuned_folder=out)
    assert server.dense(576, 2048, 128, 128) == server.moe(128, 768, None) == {1: config()}


def test_the_mounts_are_equivalent(store, scratch):
    out = scratch / "my 'configs'"
    store.release(cell(), cell(moe()))
    run("export", "--out", out, "--container", "vllm")
    engine = scratch / "engine"
    engine.write_text('#!/bin/sh\n[ "$2" = --rm ] && echo /site/vllm || printf "%s\\n" "$@"\n')
    engine.chmod(0o755)
    command = [out / "mounts.sh", "-it", "vllm", "a model"]
    words = subprocess.check_output(command, env={**os.environ, "ENGINE": engine}, text=True)
    assert words.splitlines() == [
        "run",
        *("--volume", f"{out}:/opt/tunefleet/configs:ro"),
        *("--env", "VLLM_TUNED_CONFIG_FOLDER=/opt/tunefleet/configs"),
        *("--volume", f"{out}/{dense_name()}:/site/vllm/{DENSE_FOLDER}/{dense_name()}:ro"),
        *command[1:],
    ]


def test_installing_into_another_vllm_is_pointed_out(store, package):
    (package / "_version.py").write_text("__version__ = version = '0.36.0'\n")
    store.release(cell(notes={"vllm_version": "0.35.0"}))
    warning = run("export", "--install", "--vllm", package).stderr
    assert "this is vLLM 0.36.0, and 1 cell was tuned on the kernel of 0.35.0" in warning
    assert "read from vLLM 0.35.0" in run("report").stdout
