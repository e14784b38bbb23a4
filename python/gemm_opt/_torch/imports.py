"""Runs code once another package's module has been imported, without importing that module.

PyTorch is optional and slow to import. Yet our ops must be registered before `torch.export.load`
looks for them, whichever of the two packages a program imports first.
"""

import sys
import warnings
from collections.abc import Callable, Sequence
from importlib.machinery import ModuleSpec
from types import ModuleType
from typing import Any

# The callbacks that wait for each module.
_waiting: dict[str, list[Callable[[], None]]] = {}


class _Loader:
    """Stands in for a module's loader until the module runs, and then calls its callbacks."""

    def __init__(self, spec: ModuleSpec) -> None:
        self._spec = spec
        self._loader: Any = spec.loader

    def __getattr__(self, name: str) -> Any:
        return getattr(self._loader, name)

    def exec_module(self, module: ModuleType) -> None:
        self._spec.loader = module.__loader__ = self._loader
        self._loader.exec_module(module)
        for callback in _waiting.pop(self._spec.name, []):
            try:
                callback()
            except Exception as error:
                # A program must be able to import a release of PyTorch that we cannot use.
                message = f"gemm_opt could not register with {self._spec.name}: {error!r}"
                warnings.warn(message, RuntimeWarning, stacklevel=2)


class _Finder:
    """Lets the other finders find a module that callbacks wait for, and wraps its loader."""

    def __init__(self) -> None:
        # Another package's finder may ask all finders in turn, as this one does.
        self._searching: set[str] = set()

    def find_spec(
        self, name: str, path: Sequence[str] | None = None, target: ModuleType | None = None
    ) -> ModuleSpec | None:
        if name not in _waiting or name in self._searching:
            return None
        self._searching.add(name)
        try:
            finders = [each for each in sys.meta_path if hasattr(each, "find_spec")]
            spec = next(filter(None, (x.find_spec(name, path, target) for x in finders)), None)
        finally:
            self._searching.remove(name)
        if spec and spec.loader:
            loader: Any = _Loader(spec)
            spec.loader = loader
        return spec


_finder = _Finder()


def after_import(name: str, callback: Callable[[], None]) -> None:
    """Calls `callback` now if the module `name` is imported, and otherwise as soon as it is."""
    if sys.modules.get(name) is not None:
        callback()
        return
    _waiting.setdefault(name, []).append(callback)
    if _finder not in sys.meta_path:
        sys.meta_path.insert(0, _finder)
