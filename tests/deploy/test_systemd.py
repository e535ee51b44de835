import subprocess

import pytest
from harness import ROOT, TUNEFLEET

# systemd's scale runs from 0 to 100; a service with no hardening scores 96.
MOST_EXPOSURE = 25


@pytest.mark.full
@pytest.mark.parametrize("daemon", ["coordinator", "worker", "dashboard"])
def test_the_unit_is_valid_and_hardened(daemon, scratch):
    unit = scratch / f"tunefleet-{daemon}.service"
    text = (ROOT / "deploy" / "systemd" / unit.name).read_text()
    unit.write_text(text.replace("ExecStart=tunefleet", f"ExecStart={TUNEFLEET}"))
    verify = ["systemd-analyze", "verify", "--man=no", unit]
    done = subprocess.run(verify, capture_output=True, text=True)
    assert (done.returncode, done.stderr) == (0, "")
    security = ["systemd-analyze", "security", "--offline=true", f"--threshold={MOST_EXPOSURE}"]
    subprocess.run([*security, unit], check=True)


def test_the_worker_may_load_kernels_from_its_state():
    lines = (ROOT / "deploy" / "systemd" / "tunefleet-worker.service").read_text().splitlines()
    unit = {name: value.split() for name, _, value in (line.partition("=") for line in lines)}
    assert unit["ExecStart"][unit["ExecStart"].index("--state") + 1] in unit["ExecPaths"]
