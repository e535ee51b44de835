import pytest
from intel.stack import Stack


@pytest.fixture(scope="session")
def stack(tmp_path_factory):
    return Stack(tmp_path_factory.mktemp("intel"))
