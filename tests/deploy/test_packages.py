"""Each way to install runs the main job after the checkout is gone."""

import json
import os
import shutil
import subprocess
import tempfile
from pathlib import Path

import pytest
from harness import ROOT, environment

pytestmark = pytest.mark.full


@pytest.fixture(scope="module")
def built():
    folder = Path(tempfile.mkdtemp(prefix="tf-", dir="/tmp"))
    folder.chmod(0o755)
    checkout = folder / "checkout"
    subprocess.run(["git", "clone", "-q", ROOT, checkout], check=True)
    make = ["make", "-C", checkout, "install", "deb", "bundle", f"PREFIX={folder}/make"]
    subprocess.run(make, check=True)
    (deb,), (bundle,) = checkout.glob("dist/*.deb"), checkout.glob("dist/*.tar.xz")
    subprocess.run(["dpkg-deb", "--extract", deb, folder / "deb"], check=True)
    (folder / "bundle").mkdir()
    subprocess.run(
        ["tar", "-xf", bundle, "--strip-components=1"], cwd=folder / "bundle", check=True
    )
    shutil.rmtree(checkout)
    yield folder
    shutil.rmtree(folder)


@pytest.mark.parametrize("prefix", ["make", "deb/usr", "bundle"])
def test_an_installation_tunes(prefix, built, scratch):
    tunefleet = built / prefix / "bin" / "tunefleet"
    flags = ["--kernel", "native-fp8-gemm", "--shape", "256x256", "--batch-sizes", "4"]
    done = subprocess.run(
        [tunefleet, "tune", *flags, "--budget", "2", "--out", scratch / "out", "--json"],
        stdout=subprocess.PIPE,
        check=True,
    )
    assert json.loads(done.stdout)["progress"]["cells_done"] == 1
    assert len(list((scratch / "out").glob("kernel=native-fp8-gemm,*.json"))) == 1
    subprocess.run([tunefleet, "shapes", "--model", "deepseek-v3"], check=True)
    for shared in ("man/man1/tunefleet.1*", "bash-completion/*/tunefleet", "doc/*/LICENSE"):
        assert list((built / prefix / "share").glob(shared))


def test_the_bundle_needs_only_the_c_and_cxx_runtimes(built):
    programs = [built / "bundle/bin/tunefleet", built / "bundle/libexec/tunefleet/tunefleet-native"]
    programs += (built / "bundle/libexec/tunefleet/postgresql/bin").iterdir()
    clean = {name: value for name, value in environment().items() if not name.startswith("LD_")}
    listing = subprocess.check_output(["ldd", *programs], env=clean, text=True)
    found = [line.split()[2] for line in listing.splitlines() if "=>" in line]
    outside = {os.path.basename(path).split(".")[0] for path in found if str(built) not in path}
    assert outside <= {"libc", "libm", "libpthread", "libresolv", "libstdc++", "libgcc_s"}


@pytest.mark.parametrize("prefix", ["make", "deb/usr", "bundle"])
def test_an_installation_has_all_python_that_runs_beside_vllm(prefix, built):
    for folder in ("engine/vllm/inspector", "kernels", "worker/runners"):
        installed = built / prefix / "share" / "tunefleet" / Path(folder).name
        listing = subprocess.check_output(["git", "ls-files", "*.py"], cwd=ROOT / folder, text=True)
        assert [name for name in listing.split() if not (installed / name).exists()] == []
