import itertools

import pytest
from dashboard.history import make_history
from dashboard.server import serve
from postgres import query


@pytest.fixture(scope="session")
def copy_history(postgres, tmp_path_factory):
    """Gives the address of a new database that holds the history of history.py."""
    query(postgres.uri("postgres"), "CREATE DATABASE history")
    make_history(postgres.uri("history"), tmp_path_factory.mktemp("history"))
    numbers = itertools.count()

    def copy():
        name = f"history{next(numbers)}"
        query(postgres.uri("postgres"), f"CREATE DATABASE {name} TEMPLATE history")
        return postgres.uri(name)

    return copy


@pytest.fixture(scope="session")
def history(copy_history):
    """Shared: a test that changes it takes `own_history`."""
    return copy_history()


@pytest.fixture
def own_history(copy_history):
    return copy_history()


@pytest.fixture(scope="module")
def dashboard(history):
    with serve("--db", history) as running:
        yield running


@pytest.fixture
def own_dashboard(own_history):
    with serve("--db", own_history) as running:
        yield running
