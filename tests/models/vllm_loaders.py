"""Runs vLLM's own config loaders, read from its source, as a server on a named card would."""

import ast
import functools
import json
import os
import re
from pathlib import Path
from types import SimpleNamespace

from harness import VLLM

DENSE_MODULE = "model_executor/layers/quantization/utils/fp8_utils.py"
MOE_MODULE = "model_executor/layers/fused_moe/fused_moe.py"
MAMBA_MODULE = "model_executor/layers/mamba/ops/mamba_ssm.py"
LORA_MODULE = "lora/ops/triton_ops/utils.py"
MAMBA_FOLDER = os.path.dirname(MAMBA_MODULE) + "/configs/selective_state_update"
DENSE_FOLDER = os.path.dirname(DENSE_MODULE) + "/configs"
MOE_FOLDER = os.path.dirname(MOE_MODULE) + "/configs"


@functools.cache
def compiled_functions(module, *names):
    """Without their caches and imports, which need all of vLLM."""
    tree = ast.parse((VLLM / "vllm" / module).read_text())
    tree.body = [node for node in tree.body if getattr(node, "name", None) in names]
    assert len(tree.body) == len(names)
    for function in tree.body:
        function.decorator_list = []
        function.body = [node for node in function.body if not isinstance(node, ast.ImportFrom)]
    return compile(tree, module, "exec")


class Server:
    """Looks for files below `package`. `dense` and `moe` are the loaders, `mamba` and `lora` the
    look-ups, and `log` their log."""

    def __init__(self, package, device, tuned_folder=None):
        self.log = ""
        logger = SimpleNamespace(
            info=self.write, warning=self.write, info_once=self.write, warning_once=self.write
        )
        common = {
            "Any": object,
            "current_platform": SimpleNamespace(get_device_name=lambda index=0: device),
            "envs": SimpleNamespace(
                VLLM_BATCH_INVARIANT=False, VLLM_TUNED_CONFIG_FOLDER=tuned_folder
            ),
            "json": json,
            "logger": logger,
            "os": os,
            "re": re,
        }
        exec(compiled_functions("utils/platform_utils.py", "get_device_name_as_file_name"), common)
        dense = {**common, "__file__": f"{package}/{DENSE_MODULE}"}
        moe = {**common, "__file__": f"{package}/{MOE_MODULE}"}
        exec(compiled_functions(DENSE_MODULE, "get_w8a8_block_fp8_configs"), dense)
        exec(compiled_functions(MOE_MODULE, "get_config_file_name", "get_moe_configs"), moe)
        self.dense = dense["get_w8a8_block_fp8_configs"]
        self.moe = moe["get_moe_configs"]

        mamba = {**common, "_CONFIGS_DIR": f"{package}/{MAMBA_FOLDER}"}
        names = "get_ssm_config_file_name get_ssm_device_name _canonical_cache_dtype "
        names += "get_ssm_configs _get_default_ssm_launch_config _try_get_optimal_ssm_config_cached"
        exec(compiled_functions(MAMBA_MODULE, *names.split()), mamba)
        self.mamba = mamba["_try_get_optimal_ssm_config_cached"]

        lora = {**common, "Path": Path, "is_batch_invariant": False}
        exec(compiled_functions("utils/math_utils.py", "next_power_of_2"), lora)
        exec(compiled_functions(LORA_MODULE, "load_lora_op_config", "get_lora_op_configs"), lora)
        lora["load_lora_op_config"] = functools.cache(lora["load_lora_op_config"])
        self.lora = lora["get_lora_op_configs"]

    def write(self, message, *values, scope=None):
        self.log += f"(EngineCore pid=7) {message % values}\n"
