"""Models for other runtimes. docs/export.md describes the files."""

from purrceptron.export.writing import export_model

__all__ = ["export_model"]
