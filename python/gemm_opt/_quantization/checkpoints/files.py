"""The files of a checkpoint's folder: its configuration and its tensors."""

import contextlib
import json
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

import torch
from safetensors import SafetensorError, safe_open  # type: ignore[import-not-found, unused-ignore]
from torch import Tensor

_INDEX = "model.safetensors.index.json"
# Older writers keep their settings in a file of their own, which also implies the method.
_SEPARATE_SETTINGS = {"quantize_config.json": "gptq", "quant_config.json": "awq"}


def _read_json(path: Path) -> dict[str, Any]:
    try:
        contents = json.loads(path.read_text(encoding="utf-8-sig"))
    except ValueError as error:
        raise ValueError(f"{path} is not valid JSON: {error}") from None
    if not isinstance(contents, dict):
        raise ValueError(f"{path} does not hold a JSON object")
    return contents


def read_settings(folder: Path) -> dict[str, Any]:
    """The checkpoint's `quantization_config`."""
    if not (folder / "config.json").is_file():
        raise FileNotFoundError(
            f"{folder} is not a folder with a config.json. For a model on the hub, pass the "
            "result of huggingface_hub.snapshot_download"
        )
    config = _read_json(folder / "config.json")
    if settings := config.get("quantization_config") or config.get("compression_config"):
        return dict(settings)
    for name, method in _SEPARATE_SETTINGS.items():
        if (folder / name).is_file():
            return {"quant_method": method} | _read_json(folder / name)
    raise ValueError(
        f"{folder / 'config.json'} has no quantization_config. Load a model that is not "
        "quantised with transformers, and pass it to quantize_model"
    )


def _list_files(folder: Path) -> list[Path]:
    if (folder / _INDEX).is_file():
        names = sorted(set(_read_json(folder / _INDEX).get("weight_map", {}).values()))
        if missing := [name for name in names if not (folder / name).is_file()]:
            raise FileNotFoundError(f"{folder} lacks {', '.join(missing)}, which {_INDEX} lists")
        return [folder / name for name in names]
    single = folder / "model.safetensors"
    files = [single] if single.is_file() else sorted(folder.glob("*.safetensors"))
    if not files:
        raise FileNotFoundError(f"{folder} has no .safetensors file")
    return files


class Tensors:
    """Reads tensors by name, one at a time, from files that are mapped into memory."""

    def __init__(self, folder: Path, device: torch.device, stack: contextlib.ExitStack) -> None:
        self.folder, self.device = folder, device
        self._files: dict[str, Any] = {}
        for path in _list_files(folder):
            try:
                file = stack.enter_context(safe_open(path, "pt"))
            except SafetensorError as error:
                raise ValueError(f"{path} is truncated or damaged: {error}") from None
            self._files |= dict.fromkeys(file.keys(), file)
        self._stored_names = {name: name for name in self._files}
        self.unread = dict.fromkeys(self._files)
        # Called when a tensor is read for the first time.
        self.on_read: Callable[[], object] = lambda: None

    def __contains__(self, name: str) -> bool:
        return name in self._files

    def __iter__(self) -> Iterator[str]:
        return iter(self._files)

    def rename(self, renamed: Callable[[str], str]) -> None:
        """From now on, each tensor has the name that `renamed` gives for its name in the file."""
        self._stored_names = {renamed(name): name for name in self._files}
        self._files = {new: self._files[old] for new, old in self._stored_names.items()}
        self.unread = dict.fromkeys(self._files)

    def get_dtype(self, name: str) -> str:
        """The name that safetensors has for the tensor's dtype, such as "F8_E4M3"."""
        return str(self._files[name].get_slice(self._stored_names[name]).get_dtype())

    def read(self, name: str) -> Tensor:
        if name not in self._files:
            raise ValueError(f"the checkpoint lacks the tensor {name}")
        if name in self.unread:
            del self.unread[name]
            self.on_read()
        # Without the copy, a tensor on the CPU would keep its whole file mapped.
        return self._files[name].get_tensor(self._stored_names[name]).to(self.device, copy=True)

    def read_optional(self, name: str) -> Tensor | None:
        return self.read(name) if name in self else None
