"""A mistake in kernel.json is named before anything is compiled."""

import pytest
from cards.fake_cards import run_program
from native.protocol import PLANTED, RMSNORM, copy_kernel

OUTPUT = {"role": "output", "type": "float32", "shape": ["M"]}
INPUT = OUTPUT | {"role": "input"}


def tensors(**changes):
    return {"tensors": {"x": INPUT | changes, "gain": INPUT, "y": OUTPUT}}


def check(kernel, status):
    return run_program("tunefleet-native", "check", kernel, env={}, status=status).stderr


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"entry": None}, '"entry" must name the kernel function'),
        ({"default": None}, 'needs a "default" config'),
        ({"reference": "torch"}, '"reference" must be default, fp8-gemm'),
        ({"constraint": ["LANES > 1"]}, 'unknown key "constraint"'),
        ({"launch": {"global": [1], "local": [1]}}, 'unknown key "global"'),
        ({"launch": {"groups": [1, 1], "local": [1]}}, "lists of equal length"),
        ({"launch": {"groups": ["M / LANE"], "local": [1]}}, "LANE"),
        ({"arguments": ["x", "gian", "y"]}, "argument 2"),
        ({"stages": [{}]}, "belongs inside each stage"),
        ({"tensors": {"x": INPUT}}, 'one with "role": "output"'),
        (tensors(type="float"), '"type" must be'),
        (tensors(shape=["LANES"]), "tensor x: shape"),
        (tensors(uniform=[2, 1]), "the lower bound comes first"),
        (tensors(type="uint8", uniform=[0, 300]), "0 to 255"),
        (tensors(type="int32", normal=[0, 1]), 'integers take only "uniform"'),
        ({"replace": {"rmsnorm.cl": ("TF_KERNEL", '#include "gone.cl"\n')}}, "no file gone.cl"),
        ({"replace": {"rmsnorm.cl": ("TF_KERNEL", '#include "rmsnorm.cl"\n')}}, "include itself"),
    ],
)
def test_mistake_is_named(scratch, changes, message):
    assert message in check(copy_kernel(RMSNORM, scratch / "kernel", **changes), 2)


def test_a_built_in_reference_needs_its_fields(scratch):
    kernel = copy_kernel(PLANTED, scratch / "kernel", problem={"N": None}, shape=["N"])
    assert "K" in check(kernel, 2)


def test_a_kernel_saved_on_windows_has_the_same_binaries(host, scratch):
    kernel = scratch / "windows"
    kernel.mkdir()
    for file, encoding in (("kernel.json", "utf-16"), ("rmsnorm.cl", "utf-8-sig")):
        (kernel / file).write_text((RMSNORM / file).read_text(), encoding, newline="\r\n")
    cell = ({}, 1, {"LANES": 8, "ROWS": 2})
    assert host.plan(kernel, *cell) == host.plan(RMSNORM, *cell)
