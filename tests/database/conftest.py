import pytest
from database.store import Store
from models.vllm_loaders import DENSE_FOLDER, MOE_FOLDER


@pytest.fixture
def store(isolated, database, monkeypatch):
    """A database that every command of the test uses."""
    monkeypatch.setenv("TUNEFLEET_DB", database)
    monkeypatch.setenv("TUNEFLEET_PYTHON", "/bin/false")
    monkeypatch.delenv("VLLM_TUNED_CONFIG_FOLDER", raising=False)
    made = Store(database)
    yield made
    made.connection.close()


@pytest.fixture
def out(scratch):
    return scratch / "out"


@pytest.fixture
def package(scratch):
    """The folders of an installed vLLM."""
    folder = scratch / "site" / "vllm"
    for configs in (DENSE_FOLDER, MOE_FOLDER):
        (folder / configs).mkdir(parents=True)
    (folder / "__init__.py").touch()
    return folder
