"""Whether the MoE adapter compiles the very binaries that vLLM's own layer launches.

Needs an installed vLLM. The layer is built under --moe-backend triton.
"""

import sys

from gpu_card import describe_card, parser, start_runner
from triton_runner import MOE, cell

EXPERTS = {"E": 128, "N": 768, "hidden": 2048, "top_k": 8}
KINDS = [
    {"quant": "none"},
    {"quant": "none", "ungated": 1},
    {"quant": "fp8-block", "block_n": 128, "block_k": 128},
    {"quant": "fp8-channel"},
    {"quant": "int8-w8a8"},
]


def main():
    options = parser(__doc__).parse_args()
    differing = 0
    with start_runner(options.vllm, describe_card(), 0) as runner:
        for kind in KINDS:
            cells = [cell(MOE, batch, **EXPERTS, **kind) for batch in (1, 64, 1024)]
            for where, plan in zip(cells, runner.survey(MOE, cells)["plans"], strict=True):
                config = plan.get("shipped", plan["default"])
                trials = [{**where, "config": config}, {**where, "baseline": "stock"}]
                ours, theirs = runner.card.expect(
                    "plan",
                    kernel=MOE,
                    trials=trials,
                    final=True,
                    serve_flags=["--moe-backend", "triton"],
                )["trials"]
                same = ours["binaries"] == theirs.get("binaries")
                differing += not same
                print(kind, f"M={where['batch']}:", "same" if same else f"DIFFER {ours} {theirs}")
    sys.exit(differing > 0)


if __name__ == "__main__":
    main()
