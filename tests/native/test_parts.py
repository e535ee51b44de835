"""The C programs beside this file, on PoCL and through the Level Zero test driver."""

import pytest
from cards.fake_cards import card_uuid, driver_environment, run_program


@pytest.mark.parametrize(
    ("program", "backend"),
    [
        ("e4m3_checks", "cpu"),
        ("e4m3_checks", "xpu"),
        ("descriptor_checks", "cpu"),
        pytest.param("descriptor_checks", "xpu", marks=pytest.mark.full),
    ],
)
def test_program_passes(scratch, program, backend):
    env = driver_environment(scratch) if backend == "xpu" else {}
    done = run_program(program, scratch / "cache", backend, card_uuid(0), env=env)
    assert "PASSED" in done.stdout + done.stderr
