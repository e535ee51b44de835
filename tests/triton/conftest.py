"""Runner processes that the tests share, since each takes seconds to import torch."""

import json
import os
import shutil
from pathlib import Path

import pytest
from harness import TORCH_PYTHON, VLLM
from triton_runner import CPU, SOFTMAX, Runner

NAMED_TARGET = Path(__file__).with_name("named_target.py")
H100 = {**CPU, "backend": "cuda", "uuid": "GPU-0a1b2c3d", "name": "NVIDIA H100 80GB HBM3"}


def shared_runner(**settings):
    @pytest.fixture(scope="session")
    def fixture(tmp_path_factory):
        with Runner(TORCH_PYTHON, tmp_path_factory.mktemp("runner"), VLLM, **settings) as runner:
            assert runner.opened == {"status": "ok"}
            yield runner

    return fixture


interpreter = shared_runner()
h100 = shared_runner(device=H100, main=NAMED_TARGET)
spare = shared_runner(device=H100, main=NAMED_TARGET)


@pytest.fixture
def with_vllm(interpreter):
    """Opens the interpreter on another vLLM, until the test ends."""
    yield lambda path: interpreter.reopen(vllm=path)
    interpreter.reopen()


@pytest.fixture
def edited_vllm(tmp_path):
    """Makes a vLLM of links to the real one, apart from one file."""

    def make(relative, edit):
        real, copy = VLLM / "vllm", tmp_path / "vllm"
        for part in Path(relative).parts:
            copy.mkdir()
            for sibling in real.iterdir() if real.exists() else ():
                if sibling.name != part:
                    # vLLM finds its configs from the real path of a source file.
                    place = shutil.copy if sibling.suffix == ".py" else os.symlink
                    place(sibling, copy / sibling.name)
            real, copy = real / part, copy / part
        copy.write_text(edit(real.read_text() if real.exists() else ""))
        return tmp_path

    return make


@pytest.fixture
def edited_kernel(tmp_path):
    """Copies a kernel, with some text of its adapter or keys of its manifest replaced."""

    def make(old="", new="", kernel=SOFTMAX, **keys):
        folder = Path(shutil.copytree(kernel, tmp_path / "kernel"))
        source, manifest = folder / "adapter.py", folder / "kernel.json"
        assert old in source.read_text()
        source.write_text(source.read_text().replace(old, new))
        manifest.write_text(json.dumps({**json.loads(manifest.read_text()), **keys}))
        return folder

    return make
