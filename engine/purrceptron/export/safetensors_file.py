"""A model as named tensors."""

from pathlib import Path

from safetensors import SafetensorError, safe_open
from safetensors.numpy import save

from purrceptron.export.portable import Portable


def encode(model: Portable) -> bytes:
    return save(model.tensors(), model.metadata())


def producer_of(path: Path) -> str | None:
    try:
        with safe_open(path, "numpy") as file:
            return (file.metadata() or {}).get("producer")
    except SafetensorError:
        return None
