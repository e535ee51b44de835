import pytest


@pytest.fixture(autouse=True)
def at_a_prompt(isolated, monkeypatch, scratch, database):
    """An empty folder and an empty database, with no vLLM unless a test brings one."""
    monkeypatch.chdir(scratch)
    monkeypatch.setenv("TUNEFLEET_DB", database)
    monkeypatch.setenv("TUNEFLEET_PYTHON", "/bin/false")
