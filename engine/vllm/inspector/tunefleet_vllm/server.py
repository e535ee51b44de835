"""Configures vLLM as `vllm serve` would, as the first rank of a server that has no other process.

    config = configure(model_folder, serve_flags)
    with first_rank(config):
        ...  # vLLM's layers can be constructed here, and choose their kernels as in the server

Where there may be no card, call `platforms.choose` before importing this module.
"""

import contextlib
import functools
import types
from collections.abc import Callable, Iterator, Sequence
from typing import Any, NamedTuple, NoReturn, cast

import torch
from vllm.config import VllmConfig, set_current_vllm_config
from vllm.distributed import parallel_state
from vllm.engine.arg_utils import AsyncEngineArgs
from vllm.entrypoints.common.cli_args import make_arg_parser
from vllm.model_executor.models import registry
from vllm.platforms import current_platform
from vllm.usage.usage_lib import UsageContext
from vllm.utils.argparse_utils import FlexibleArgumentParser
from vllm.utils.torch_utils import set_default_torch_dtype


@functools.cache
def serve_parser() -> Any:
    def refuse(message: str) -> NoReturn:
        raise ValueError(f"vllm serve: {message}")

    parser = make_arg_parser(FlexibleArgumentParser(prog="vllm serve"))
    parser.error = refuse
    return parser


class ModelCodeFailed(BaseException):
    """Passes through vLLM's registry, which would keep the cause to its log."""


def in_this_process(function: Callable[[], Any]) -> Any:
    try:
        return function()
    except Exception as error:
        raise ModelCodeFailed from error


def configure(model_folder: str, serve_flags: Sequence[str], **overrides: Any) -> VllmConfig:
    """`overrides` are engine arguments, which win over the flags."""
    # vLLM would import everything once more, in a child, to look at the model's class.
    registry._run_in_subprocess = in_this_process
    arguments = serve_parser().parse_args([model_folder, *serve_flags])
    fixed = {
        "model": model_folder,
        "skip_tokenizer_init": True,
        "load_format": "dummy",
        "distributed_executor_backend": "mp",
    }
    vars(arguments).update(fixed | overrides)
    engine = AsyncEngineArgs.from_cli_args(arguments)
    try:
        return engine.create_engine_config(UsageContext.OPENAI_API_SERVER)
    except ModelCodeFailed as failed:
        raise cast(Exception, failed.__cause__) from None


class HostGroup(NamedTuple):
    """Tells layers that their peers are on other hosts, so that they share no memory with them."""

    world_size: int
    rank: int = 0

    def barrier(self) -> None:
        """Nobody is left to wait for."""

    def broadcast_obj(self, sent: Any, src: int) -> Any:
        return sent if src == self.rank else torch.zeros_like(sent)


def lone_group(name: str, size: int) -> Any:
    """Rank 0 of a process group whose other ranks do not exist."""
    group = object.__new__(parallel_state.GroupCoordinator)
    peers = types.SimpleNamespace(size=lambda: size, rank=lambda: 0)
    vars(group).update(
        unique_name=name,
        rank=0,
        local_rank=0,
        rank_in_group=0,
        device_index=0,
        world_size=size,
        ranks=list(range(size)),
        device=torch.device(current_platform.device_type, 0),
        device_group=peers,
        cpu_group=HostGroup(size),
        device_communicator=None,
        mq_broadcaster=None,
        use_device_communicator=False,
        use_custom_op_call=False,
    )
    return group


@contextlib.contextmanager
def first_rank(config: VllmConfig) -> Iterator[None]:
    """Pipeline stages are joined, so that the one rank holds its share of every layer."""
    parallel = config.parallel_config
    tp, dp = parallel.tensor_parallel_size, parallel.data_parallel_size
    pcp = parallel.prefill_context_parallel_size
    sizes = dict.fromkeys(("_WORLD", "_EP", "_EPLB"), tp * dp * pcp)
    sizes |= {"_TP": tp, "_ETP": tp, "_DP": dp, "_PCP": pcp, "_PP": 1}
    sizes |= {"_DCP": parallel.decode_context_parallel_size}
    before = {name: getattr(parallel_state, name, None) for name in sizes}
    vars(parallel_state).update({name: lone_group(name, size) for name, size in sizes.items()})
    try:
        with set_current_vllm_config(config), set_default_torch_dtype(config.model_config.dtype):
            yield
    finally:
        vars(parallel_state).update(before)
