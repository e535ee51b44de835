"""Hands the nvcc work of a library that compiles at run time, as DeepGEMM does, to the pool.

The library is given this file as its compiler. While a trial is planned, the file notes what it was
asked for as a recipe, and fails. While the trial is measured, it answers with what the pool built.
It imports only the standard library, since it starts once for each compile.
"""

import hashlib
import json
import os
import shlex
import shutil
import subprocess
import sys
import tempfile
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import Any

SETTINGS = "TUNEFLEET_NVCC"
OUTPUT_FLAGS = ("--output-file", "-o")
SOURCE, BINARY = "kernel.cu", "kernel.cubin"


def install(compiler: Path, libraries: str, cache: Path) -> Path:
    """Returns the program to name as nvcc. `libraries` identifies the headers that sources use."""
    script = f'#!/bin/sh\nexec {shlex.join([sys.executable, "-I", "-S", __file__])} "$@"\n'
    program = cache / f"nvcc-{hashlib.sha256(script.encode()).hexdigest()[:16]}"
    cache.mkdir(parents=True, exist_ok=True)
    with tempfile.NamedTemporaryFile("w", dir=cache, delete=False) as draft:
        draft.write(script)
    os.chmod(draft.name, 0o755)
    os.replace(draft.name, program)
    version = subprocess.run([compiler, "--version"], capture_output=True, text=True).stdout
    os.environ[SETTINGS] = json.dumps({"compiler": str(compiler), "salt": [version, libraries]})
    return program


@contextmanager
def _setting(name: str, value: object) -> Iterator[None]:
    usual = os.environ.get(SETTINGS, "{}")
    os.environ[SETTINGS] = json.dumps({**json.loads(usual), name: value})
    try:
        yield
    finally:
        os.environ[SETTINGS] = usual


@contextmanager
def collecting(recipes: dict[str, Any]) -> Iterator[None]:
    """Adds the compiles that are asked for to `recipes`. The error that this causes is dropped."""
    with tempfile.TemporaryDirectory(prefix="tunefleet-") as folder, _setting("recipes", folder):
        try:
            yield
        except Exception:
            if not os.listdir(folder):
                raise
        recipes.update({path.name: json.loads(path.read_text()) for path in Path(folder).iterdir()})


@contextmanager
def answering(folders: Mapping[str, str]) -> Iterator[None]:
    """Compiles take their result from these binaries' folders, and run if it is in none."""
    with _setting("binaries", dict(folders)):
        yield


def build(recipe: dict[str, Any], folder: Path) -> str | None:
    """Compiles into `folder`. Returns the compiler's complaint, if it has one."""
    (folder / SOURCE).write_text(recipe["source"])
    command = [recipe["nvcc"], SOURCE, OUTPUT_FLAGS[0], BINARY, *recipe["options"]]
    done = subprocess.run(command, cwd=folder, capture_output=True, text=True)
    return (done.stderr or done.stdout or "nvcc failed") if done.returncode else None


def _stand_in(arguments: list[str]) -> int:
    settings = json.loads(os.environ[SETTINGS])
    sources = [word for word in arguments if word.endswith(".cu")]
    places = [at for at, word in enumerate(arguments[:-1]) if word in OUTPUT_FLAGS]
    if len(sources) == len(places) == 1:
        at = places[0]
        recipe = {
            "nvcc": settings["compiler"],
            "source": Path(sources[0]).read_text(),
            "options": [
                word for word in arguments[:at] + arguments[at + 2 :] if word != sources[0]
            ],
        }
        key = hashlib.sha256(json.dumps([recipe, settings["salt"]]).encode()).hexdigest()
        if key in settings.get("binaries", {}):
            shutil.copyfile(Path(settings["binaries"][key], BINARY), arguments[at + 1])
            return 0
        if "recipes" in settings:
            Path(settings["recipes"], key).write_text(json.dumps(recipe))
            return 1
    return subprocess.call([settings["compiler"], *arguments])


if __name__ == "__main__":
    sys.exit(_stand_in(sys.argv[1:]))
