"""main.py FOLDER: answers the questions in FOLDER/request.json (engine/vllm/inquiry.c).

The request is {"package", "platform", "questions": [{"config": text, "folder", "flags"}]}. The file
`able` appears if this Python has what vLLM needs, and `N.json` once question N is answered.
"""

import importlib.util
import json
import os
import sys
import traceback
from collections.abc import Callable
from pathlib import Path
from typing import Any

from tunefleet_vllm import cache, failure
from tunefleet_vllm.importing import importing

NEEDS = ("torch", "transformers", "pydantic", "msgspec")
Answer = dict[str, Any]


def import_from(package: Path) -> None:
    found = importlib.util.find_spec("vllm")
    if not found or not found.origin or Path(found.origin).parent.resolve() != package:
        sys.path.insert(0, str(package.parent))


def start_vllm(platform: str | None, scratch: Path) -> Callable[[Path, list[str]], Answer]:
    with importing(scratch):
        from tunefleet_vllm import platforms

        chosen = platforms.choose(platform)
        from tunefleet_vllm import layers

    return lambda folder, flags: vars(chosen) | layers.describe(str(folder), flags)


def with_architecture(text: str) -> str:
    """vLLM takes a config that names only its model_type for an embedding model's."""
    from transformers.models.auto.modeling_auto import MODEL_FOR_CAUSAL_LM_MAPPING_NAMES as classes

    config = json.loads(text)
    if config.get("architectures") or config.get("model_type") not in classes:
        return text
    return json.dumps(config | {"architectures": [classes[config["model_type"]]]})


def lay_out(question: dict[str, Any], folder: Path) -> None:
    """The config may have come from a pipe, or in an encoding that vLLM does not read."""
    folder.mkdir()
    for file in Path(question["folder"]).iterdir() if question["folder"] else ():
        if file.name == "hf_quant_config.json":
            # Without its producer, vLLM would build the model unquantised and fail on the weights.
            stored = {"producer": {"name": "modelopt"}} | json.loads(file.read_bytes())
            (folder / file.name).write_text(json.dumps(stored))
        elif file.name != "config.json":
            (folder / file.name).symlink_to(file)
    (folder / "config.json").write_text(with_architecture(question["config"]), encoding="utf-8")


def main(scratch: Path) -> None:
    if not all(importlib.util.find_spec(name) for name in NEEDS):
        return
    (scratch / "able").touch()
    request = json.loads((scratch / "request.json").read_text(encoding="utf-8"))
    package = Path(request["package"])
    import_from(package)
    surroundings = [request["platform"], cache.installation(package)]
    describe = None
    for number, question in enumerate(request["questions"]):
        place = cache.place(surroundings, question)
        if not (answer := cache.load(place)):
            (scratch / "asking").touch()
            describe = describe or start_vllm(request["platform"], scratch)
            # vLLM sets variables for a model, which must not reach the next one.
            variables, folder = dict(os.environ), scratch / f"model-{number}"
            try:
                lay_out(question, folder)
                answer = describe(folder, question["flags"])
                cache.store(place, answer)
            except Exception as error:
                traceback.print_exc()
                answer = {"failure": failure.explain(error).replace(str(folder), "the model")}
                if not failure.may_pass(error):
                    cache.store(place, answer)
            os.environ.clear()
            os.environ.update(variables)
        (scratch / f"{number}.json").write_text(json.dumps(answer))


if __name__ == "__main__":
    try:
        main(Path(sys.argv[1]))
    except Exception as error:
        traceback.print_exc()
        Path(sys.argv[1], "rest.json").write_text(json.dumps({"failure": failure.explain(error)}))
    sys.stdout.flush()
    os._exit(0)  # Taking vLLM's modules down would take seconds.
