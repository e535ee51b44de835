import pytest
from database.store import Store
from models.vllm_loaders import DENSE_FOLDER, MOE_FOLDER
from postgres import query


@pytest.fixture
def store(isolated, postgres, database, monkeypatch):
    """A database that every command of the test uses."""
    monkeypatch.setenv("TUNEFLEET_DB", database)
    monkeypatch.setenv("TUNEFLEET_PYTHON", "/bin/false")
    monkeypatch.delenv("VLLM_TUNED_CONFIG_FOLDER", raising=False)
    made = Store(database)
    yield made
    name = made.connection.info.dbname
    made.connection.close()
    # Files that never reached the disk are much quicker to remove.
    query(postgres.uri("postgres"), f"DROP DATABASE {name} WITH (FORCE)")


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
