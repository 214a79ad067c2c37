"""Purrceptron: a fast dense neural network engine for classifying images."""

import lazy_loader

# Names are imported on first use, from the list in __init__.pyi, so that the command line starts at once.
__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
