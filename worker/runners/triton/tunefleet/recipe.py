"""Recipes, and the binaries built from them. Needs Triton, but neither torch nor a device."""

import hashlib
import importlib
import json
import os
import shutil
from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager, nullcontext
from functools import cache
from pathlib import Path
from typing import Any

import triton
import triton.language as tl
from triton.backends.compiler import GPUTarget
from triton.compiler import ASTSource, CompiledKernel, make_backend
from triton.runtime.errors import OutOfResources
from triton.runtime.jit import JITFunction

from .failure import Failure, Json, Unsupported, describe
from .ocloc import Ocloc
from .source import SourceTree
from .vllm_source import Platform, vllm_tree

INDEX = "binary.json"


def skip_compiler_hash() -> None:
    """Triton hashes its 400 MB library once a process, only to name a cache that is not used."""
    for name in ("triton.runtime.cache", "triton.compiler.compiler"):
        module = importlib.import_module(name)
        if hasattr(module, "triton_key"):
            vars(module)["triton_key"] = lambda: triton.__version__


def encode(value: Any) -> Any:
    """JSON for what Triton's compiler is given, keeping the types that it tells apart."""
    if value is None or isinstance(value, (bool, int, str)):
        return value
    if isinstance(value, float):
        return {"float": value.hex()}
    if isinstance(value, list):
        return [encode(item) for item in value]
    if isinstance(value, tuple):
        return {"tuple": [encode(item) for item in value]}
    if isinstance(value, dict):
        return {"dict": [[encode(key), encode(item)] for key, item in value.items()]}
    if isinstance(value, tl.dtype):
        return {"dtype": value.name}
    if isinstance(value, tl.constexpr):
        return {"constexpr": encode(value.value)}
    if isinstance(value, JITFunction):
        return {"kernel": [value.fn.__code__.co_filename, value.fn.__module__, value.fn.__name__]}
    raise Unsupported(f"a kernel constant of type {type(value).__name__} cannot be compiled apart")


def decode(value: Any, platform: Platform | None = None) -> Any:
    """vLLM defines some of a kernel's helpers by its `platform`."""
    if isinstance(value, list):
        return [decode(item, platform) for item in value]
    if not isinstance(value, dict):
        return value
    ((kind, content),) = value.items()
    content = decode(content, platform)
    if kind == "kernel":
        return _find_kernel(platform, *content)
    makers: Json = {
        "float": float.fromhex,
        "tuple": tuple,
        "dict": dict,
        "dtype": tl.dtype,
        "constexpr": tl.constexpr,
    }
    return makers[kind](content)


@cache
def _find_kernel(platform: Platform | None, file: str, module_name: str, name: str) -> Any:
    path = Path(file)
    if module_name.startswith("vllm."):
        package = path.parents[module_name.count(".") - 1]
        module = vllm_tree(package, platform).load(module_name).module
    elif (path.parent / "kernel.json").is_file():
        siblings = {sibling.stem for sibling in path.parent.glob("*.py")}
        module = SourceTree(path.parent, siblings).load(path.stem).module
    else:
        module = importlib.import_module(module_name)
    kernel = getattr(module, name, None)
    while kernel is not None and not isinstance(kernel, JITFunction):
        kernel = getattr(kernel, "fn", None)  # under @triton.heuristics
    if kernel is None:
        raise Unsupported(f"{name} must be a @triton.jit function at the top level of {file}")
    return kernel


def make_recipe(source: Any, target: Any, options: Json, toolchain: str) -> Json:
    return {
        "toolchain": toolchain,
        "source": encode([source.fn, source.signature, source.constants, source.attrs]),
        "source_hash": source.hash(),
        "target": encode([target.backend, target.arch, target.warp_size]),
        "options": encode(options),
    }


def recipe_target(recipe: Json) -> Any:
    return GPUTarget(*decode(recipe["target"]))


@contextmanager
def _triton_cache(folder: Path) -> Iterator[None]:
    usual = os.environ["TRITON_CACHE_DIR"]
    os.environ["TRITON_CACHE_DIR"] = str(folder)
    try:
        yield
    finally:
        os.environ["TRITON_CACHE_DIR"] = usual
        shutil.rmtree(folder, ignore_errors=True)


def build(recipe: Json, folder: Path, ocloc: Ocloc | None = None) -> Any:
    """Compiles into `folder`, and returns Triton's compiled kernel, not yet loaded."""
    target, options = recipe_target(recipe), decode(recipe["options"])
    capability = target.arch if target.backend == "cuda" else 0
    platform = Platform("rocm" if target.backend == "hip" else target.backend, "", capability)
    source = ASTSource(*decode(recipe["source"], platform))
    if source.hash() != recipe["source_hash"]:
        raise Failure("compile_error", f"the source of {source.name} has changed since planning")
    # Made before the cache moves, because Intel's backend may build a helper that is worth keeping.
    backend = make_backend(target)
    work = folder / "work"
    aimed: AbstractContextManager[None] = nullcontext()
    if options.get("generate_native_code"):
        aimed = (ocloc or Ocloc(work / "ocloc", "")).standing_in(target.arch["device_id"])
    with _triton_cache(work), aimed:
        try:
            compiled = triton.compile(source, target=target, options=options)
        except OutOfResources as error:
            raise Failure("out_of_resources", str(error)) from error
        except Exception as error:
            raise Failure("compile_error", describe(error)) from error
        extension = getattr(compiled.metadata, "binary_ext", backend.binary_ext)
        checksums = {}
        for suffix in (extension, "json"):
            (made,) = work.glob(f"*/{source.name[:150]}.{suffix}")
            kept = made.rename(folder / f"kernel.{suffix}")
            checksums[kept.name] = hashlib.sha256(kept.read_bytes()).hexdigest()
    (folder / INDEX).write_text(json.dumps(checksums))
    return compiled


def describe_program(compiled: Any, folder: Path) -> Json:
    """The file that holds the code, and what else decides how that code runs."""
    (code,) = (path for path in folder.glob("kernel.*") if path.suffix != ".json")
    names = ["num_warps", "num_ctas", "shared", "threads_per_warp"]
    names += ["launch_pdl", "launch_cooperative_grid"]
    if not getattr(compiled.metadata, "generate_native_code", False):
        names.append("build_flags")  # for Intel's driver, which is yet to compile it
    return {"code": code.name, "settings": [getattr(compiled.metadata, n, None) for n in names]}


def load(source: Any, key: str, folder: Path) -> Any:
    """Triton's compiled kernel from a folder that `build` filled, not yet on the device."""
    try:
        checksums = json.loads((folder / INDEX).read_bytes())
        for name, checksum in checksums.items():
            if hashlib.sha256((folder / name).read_bytes()).hexdigest() != checksum:
                raise ValueError(f"{name} does not match its checksum")
        return CompiledKernel(source, {name: str(folder / name) for name in checksums}, key)
    except Exception as error:
        message = f"cannot load the binary in {folder}: {describe(error)}"
        raise Failure("compile_error", message, corrupt=True) from error
