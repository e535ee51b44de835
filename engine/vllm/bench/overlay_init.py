"""Stands as vllm/__init__.py in an overlay, and hands over to the installed package.

vLLM looks for config files beside the module that reads them. The overlay has a copy of each such
module, with a private config folder. All else is imported from the installation, so its bytecode
and its compiled libraries are used as they are.
"""

import importlib.util
import os
import sys
from importlib.machinery import ModuleSpec

OVERLAY = os.path.dirname(os.path.dirname(os.path.abspath(__file__)))
INSTALLED = os.path.realpath(os.path.join(OVERLAY, "installed"))


class CopiesFirst:
    def find_spec(self, name: str, path: object = None, target: object = None) -> ModuleSpec | None:
        if not name.startswith("vllm."):
            return None
        copy = os.path.join(OVERLAY, *name.split(".")) + ".py"
        return importlib.util.spec_from_file_location(name, copy) if os.path.isfile(copy) else None


def hand_over() -> None:
    # The package's metadata lies beside it, which for an unpacked wheel is on no path.
    if os.path.dirname(INSTALLED) not in sys.path:
        sys.path.append(os.path.dirname(INSTALLED))
    sys.meta_path.insert(0, CopiesFirst())
    spec = importlib.util.spec_from_file_location("vllm", os.path.join(INSTALLED, "__init__.py"))
    assert spec
    assert spec.loader
    sys.modules["vllm"] = package = importlib.util.module_from_spec(spec)
    spec.loader.exec_module(package)


hand_over()
