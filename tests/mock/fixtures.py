import pytest
from mock.rig import Rig


@pytest.fixture
def new_rig(scratch, spawn):
    rigs = []

    def create():
        rigs.append(Rig(scratch / f"rig{len(rigs)}", spawn))
        return rigs[-1]

    yield create
    for made in rigs:
        made.coordinator.close()


@pytest.fixture
def rig(new_rig):
    return new_rig()
