import pytest
from native.protocol import Host


@pytest.fixture(scope="session")
def host(tmp_path_factory):
    """Runners on the CPU. They are shared, since starting PoCL costs more than a compile."""
    with Host(tmp_path_factory.mktemp("native")) as shared:
        yield shared
