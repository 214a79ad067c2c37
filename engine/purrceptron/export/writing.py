"""Chooses the format by the file's extension, and writes the file whole or not at all."""

from importlib import import_module
from pathlib import Path

from purrceptron.export.portable import PRODUCER, ExportError, Portable
from purrceptron.extras import needs_extra
from purrceptron.model import Model
from purrceptron.storage.atomic import StrPath, check_replaceable, replacing

FORMATS = {".onnx": "purrceptron.export.onnx_file", ".safetensors": "purrceptron.export.safetensors_file"}


def export_model(model: Model, path: StrPath) -> None:
    """Write an .onnx or a .safetensors file. Only an earlier export is ever replaced."""
    target = Path(path)
    if target.suffix.lower() not in FORMATS:
        raise ExportError(f"The name {str(path)!r} gives no format. End it in {' or '.join(FORMATS)}.")
    with needs_extra("export"):
        writer = import_module(FORMATS[target.suffix.lower()])
    check_replaceable(target, "an earlier export", lambda file: writer.producer_of(file) == PRODUCER)
    with replacing(target) as draft:
        draft.write_bytes(writer.encode(Portable.of(model)))
