"""Every way that the backend can do a product, opened without the self-check, which would hide a bad one."""

import pytest

from purrceptron_cupy import CupyBackend
from purrceptron_cupy.card import find_card
from purrceptron_cupy.products import Paths

WAYS = {
    "float32-tensor": ("float32", Paths(integer=True, tf32=True)),
    "mixed-tensor": ("mixed", Paths(integer=True, tf32=True)),
    "float32-plain": ("float32", Paths()),  # mixed has the same plain kernels
    "float64-plain": ("float64", Paths()),
}


def open_way(way):
    precision, paths = WAYS[way]
    if paths.integer and not find_card().has_tensor_cores:
        pytest.skip("the card has no tensor cores that the backend uses")
    return CupyBackend(precision, paths)
