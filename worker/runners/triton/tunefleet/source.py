"""Runs single definitions of Python modules without importing the modules.

A top-level statement is executed only when the name that it binds is first used. That takes a
kernel and its launcher out of a vLLM whose extensions cannot be loaded, and keeps torch out of
compile processes. Code keeps its file and line numbers, which Triton hashes.
"""

import __future__

import ast
import builtins
import copy
import importlib.util
from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from pathlib import Path
from types import ModuleType
from typing import Any

from .installed import open_as_shipped

FUNCTIONS = (ast.FunctionDef, ast.AsyncFunctionDef)


def _bindings(statement: ast.stmt) -> Iterator[tuple[str, ast.stmt]]:
    """The names that a top-level statement binds, each with the least code that binds it."""
    if isinstance(statement, (*FUNCTIONS, ast.ClassDef)):
        yield statement.name, statement
    elif isinstance(statement, (ast.Import, ast.ImportFrom)):
        for alias in statement.names:
            single = copy.copy(statement)
            single.names = [alias]
            yield (alias.asname or alias.name).split(".")[0], single
    elif isinstance(statement, (ast.Assign, ast.AnnAssign, ast.AugAssign)):
        for node in ast.walk(statement):
            if isinstance(node, ast.Name) and isinstance(node.ctx, ast.Store):
                yield node.id, statement
    elif isinstance(statement, (ast.If, ast.Try, ast.With)):
        inner = [node for node in ast.iter_child_nodes(statement) if isinstance(node, ast.stmt)]
        for name in {name for node in inner for name, _ in _bindings(node)}:
            yield name, statement


def _is_kernel(statement: ast.stmt) -> bool:
    return isinstance(statement, FUNCTIONS) and any(
        "jit" in ast.unparse(decorator) or "constexpr_function" in ast.unparse(decorator)
        for decorator in statement.decorator_list
    )


class _Fallback(dict[str, Any]):
    """Stands in for `__builtins__`, where Python looks for a global that is not yet defined."""

    def __init__(self, lookup: Callable[[str], Any]) -> None:
        super().__init__(vars(builtins))
        self._lookup = lookup

    def __missing__(self, name: str) -> Any:
        return self._lookup(name)


class SourceModule:
    """One file. `module` is what the code inside sees; set an attribute on it to replace one."""

    def __init__(self, tree: "SourceTree", name: str, path: Path) -> None:
        self._tree = tree
        self._path = path
        self._text = path.read_text(encoding="utf-8-sig") if path.is_file() else ""
        self._statements: dict[str, list[ast.stmt]] = {}
        for statement in ast.parse(self._text, str(path)).body:
            for bound, code in _bindings(statement):
                self._statements.setdefault(bound, []).append(code)
        self._started: set[int] = set()

        fallback = _Fallback(self._global)
        fallback["__import__"] = tree.import_module
        fallback["open"] = open_as_shipped
        for shadowed in self._statements.keys() & fallback.keys():
            del fallback[shadowed]
        self.module: Any = ModuleType(name)
        self._names = vars(self.module)
        self._names.update(
            __file__=str(path),
            __package__=name if path.name == "__init__.py" else name.rpartition(".")[0],
            __builtins__=fallback,
        )
        self._own_getattr = None
        if "__getattr__" in self._statements:
            self._own_getattr = self._global("__getattr__")
        self._names["__getattr__"] = self._attribute

    def defines(self, name: str) -> bool:
        return name in self._statements

    def definition(self, name: str) -> Any:
        """The function of this name, also where the module goes on to bind it to another."""
        found = self._statements.get(name, [])
        self._statements[name] = [each for each in found if isinstance(each, FUNCTIONS)]
        return self._attribute(name)

    def text_of(self, name: str) -> str:
        """The source of a top-level name; empty if there is none."""
        lines = self._text.splitlines()
        found = self._statements.get(name, [])
        return "\n".join(line for at in found for line in lines[at.lineno - 1 : at.end_lineno])

    def _define(self, name: str) -> None:
        for statement in self._statements.get(name, []):
            if id(statement) in self._started:
                continue
            self._started.add(id(statement))
            try:
                self._execute(statement)
            except BaseException:
                self._started.discard(id(statement))
                raise

    def _execute(self, statement: ast.stmt) -> None:
        flags = 0
        if _is_kernel(statement):
            # Triton reads a kernel's globals straight from the dictionary.
            for node in ast.walk(statement):
                if isinstance(node, ast.Name) and node.id not in self._names:
                    self._define(node.id)
        elif isinstance(statement, (*FUNCTIONS, ast.AnnAssign)):
            flags = __future__.annotations.compiler_flag
        body = ast.Module([statement], type_ignores=[])
        exec(compile(body, str(self._path), "exec", flags, dont_inherit=True), self._names)

    def _global(self, name: str) -> Any:
        self._define(name)
        return self._names[name] if name in self._names else vars(builtins)[name]

    def _attribute(self, name: str) -> Any:
        self._define(name)
        if name in self._names:
            return self._names[name]
        inner = f"{self.module.__name__}.{name}"
        if self._tree.has(inner):
            return self._tree.load(inner).module
        if self._own_getattr is not None:
            return self._own_getattr(name)
        raise AttributeError(f"{self._path} does not define {name}")


class SourceTree:
    """The modules under `root` whose top-level name is in `owned`; others are imported as usual.

    `stand_ins` gives, by module, the names that are never taken from the source.
    """

    def __init__(
        self,
        root: Path,
        owned: Collection[str],
        stand_ins: Mapping[str, Mapping[str, Any]] | None = None,
    ) -> None:
        self.root = root
        self._owned = owned
        self._stand_ins = stand_ins or {}
        self._modules: dict[str, SourceModule] = {}
        self._present: dict[str, bool] = {}

    def _path(self, name: str) -> Path:
        base = self.root.joinpath(*name.split("."))
        single = base.with_name(base.name + ".py")
        return single if single.is_file() else base / "__init__.py"

    def has(self, name: str) -> bool:
        # Remembered, since each launch asks `vllm.envs` for names that it does not define.
        if name not in self._present:
            path = self._path(name)
            self._present[name] = path.is_file() or path.parent.is_dir() or name in self._stand_ins
        return self._present[name]

    def load(self, name: str) -> SourceModule:
        if name not in self._modules:
            if not self.has(name):
                raise ModuleNotFoundError(f"{self.root} has no module {name}")
            loaded = self._modules[name] = SourceModule(self, name, self._path(name))
            vars(loaded.module).update(self._stand_ins.get(name, {}))
        return self._modules[name]

    def import_module(
        self,
        name: str,
        scope: Mapping[str, Any] | None = None,
        _locals: object = None,
        fromlist: Sequence[str] | None = None,
        level: int = 0,
    ) -> Any:
        """`__import__` for the code in this tree."""
        if level and scope:
            name = importlib.util.resolve_name("." * level + name, scope["__package__"])
        top = name.split(".")[0]
        if top not in self._owned:
            return __import__(name, fromlist=fromlist or ())
        return self.load(name if fromlist else top).module
