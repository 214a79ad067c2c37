"""`purrceptron export`."""

from pathlib import Path
from typing import Annotated

from typer import Argument

import purrceptron as pc
from purrceptron.cli import options
from purrceptron.cli.output import say


def export(
    model_file: options.ModelFile,
    out: Annotated[Path, Argument(metavar="OUT", help="The file to write: NAME.onnx or NAME.safetensors.")],
) -> None:
    """Write a model for ONNX Runtime or PyTorch."""
    pc.export_model(pc.load_model(model_file), out)
    say(f"Saved {out}")
