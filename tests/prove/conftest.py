import pytest
from prove.serving import StandIn


@pytest.fixture
def vllm(scratch, database):
    return StandIn(scratch, database)
