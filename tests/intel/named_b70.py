"""The Triton runner with Intel's real backend, on the scripted card of triton/named_target.py.

PyPI's Triton for XPU is 3.3, older than any that vLLM runs with, so its gaps are filled here.
"""

import os
import sys
from pathlib import Path
from types import SimpleNamespace

sys.path.insert(0, str(Path(__file__).resolve().parents[1] / "triton"))

import named_target

ABILITIES = ("subgroup_matrix_multiply_accumulate", "subgroup_2d_block_io", "bfloat16_conversions")
PROPERTIES = {
    "device_id": 0xE223,
    "architecture": 0,
    "max_work_group_size": 1024,
    "max_num_sub_groups": 64,
    "sub_group_sizes": [16, 32],
    **{f"has_{ability}": True for ability in ABILITIES},
}


def update_triton():
    import triton.language as tl
    from triton.backends import backends

    # vLLM names these in branches that it does not take on this card.
    tl.make_tensor_descriptor = tl._experimental_make_tensor_descriptor
    tl.extra.cuda.gdc_wait = tl.extra.cuda.gdc_launch_dependents = tl.debug_barrier
    if "WITHOUT_SYCL" not in os.environ:
        # Its own helper needs SYCL to build, and predates the chip.
        namer = SimpleNamespace(parse_device_arch=lambda _: "bmg")
        backends["intel"].compiler.__init__.__globals__["compile_module_from_src"] = lambda *_: (
            namer
        )


def attach_card():
    from triton.backends.compiler import GPUTarget

    named_target.pretend_torch(uuid=None)
    # For a build with no register flag, Intel's runtime counts 0 registers.
    named_target.activate(GPUTarget("xpu", PROPERTIES, 32), 128 << 10, (1, 1, 0, 0))
    from tunefleet import probes

    probes.runs_native_code = lambda *_: True


if __name__ == "__main__":
    import main

    if sys.argv[-1] == "measure":
        attach_card()
    update_triton()
    sys.argv[1:] = sys.argv[-1:]
    os._exit(main.main())
