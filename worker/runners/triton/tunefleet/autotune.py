"""Kernels that still have `@triton.autotune`: it names the space, and tunefleet does the search."""

import contextlib
from collections.abc import Iterator
from typing import Any
from unittest import mock

from triton.runtime.autotuner import Autotuner

from .adapter import Config, Workload
from .failure import Json, Unsupported


class Autotuned:
    """The decorated kernels of one folder. Each launches the config that is being tried."""

    def __init__(self) -> None:
        self.configs: list[Config] = []
        self._current: Config = {}
        self.default: Config = {}

    @contextlib.contextmanager
    def watching(self) -> Iterator[None]:
        """Takes over the kernels that are decorated meanwhile."""
        construct = Autotuner.__init__

        def construct_and_take(tuner: Any, *arguments: Any, **keywords: Any) -> None:
            construct(tuner, *arguments, **keywords)
            self._take(tuner)

        with mock.patch.object(Autotuner, "__init__", construct_and_take):
            yield

    def _take(self, tuner: Any) -> None:
        if any(config.pre_hook for config in tuner.configs):
            raise Unsupported("a pre_hook of triton.Config cannot be timed; move it into launch()")
        configs = [config.all_kwargs() for config in tuner.configs]
        self.configs += configs
        self.default = configs[0] | self.default

        def run(*arguments: Any, **keywords: Any) -> Any:
            chosen = {name: self._current.get(name, value) for name, value in configs[0].items()}
            return tuner.fn.run(*arguments, **(chosen | keywords))

        tuner.run = run

    def space(self) -> Json:
        """Each value that some config gives a parameter."""
        values: dict[str, dict[Any, None]] = {}
        for config in self.configs:
            for name, value in config.items():
                values.setdefault(name, {})[int(value) if isinstance(value, bool) else value] = None
        return {name: list(found) for name, found in values.items()}

    def adapt(self, adapter: type[Workload]) -> type[Workload]:
        """An adapter need not pass the config on, since the decorator did that for it."""
        launch = adapter.launch

        def launch_with(workload: Workload, config: Config) -> Any:
            self._current = config
            return launch(workload, config)

        return type(adapter.__name__, (adapter,), {"launch": launch_with})
