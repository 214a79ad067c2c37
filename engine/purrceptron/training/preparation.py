"""Fits a recipe's input transforms to the training samples, and draws the initial weights."""

from dataclasses import replace
from itertools import product

import numpy as np

from purrceptron.contract import Encoding, HostArray, Layout, Loss
from purrceptron.core.initialization import initial_values, localize
from purrceptron.core.stack import Stack
from purrceptron.core.whitening import fit_whitening
from purrceptron.data import Dataset, check_memory
from purrceptron.errors import SettingsError
from purrceptron.intake import Intake, as_images
from purrceptron.recipes import Recipe
from purrceptron.settings import Network

IMAGE_SETTINGS = ("resolution", "crop", "mirror", "shift")
VIEW_SPACING, VIEWS_PER_SIDE = 3, 5  # at most, in pixels and in number
FITTED_VALUES = 25_000_000  # of windows, as float32, that the mean and the whitening are fitted to
BYTES_PER_PARAMETER = 40  # values, gradient, two moments, two packed forms, and copies on the host


def fit_intake(data: Dataset, recipe: Recipe) -> Intake:
    network, shape = recipe.network, data.x.shape[1:]
    if image := as_images(shape):
        return Intake(shape, reduction=max(1, min(image[:2]) // (network.resolution or max(image))))
    if used := [name for name in IMAGE_SETTINGS if recipe.without(name) != recipe]:
        raise SettingsError(f"{used[0]} needs images, and these samples have the shape {shape}.")
    if data.x.dtype == np.uint8 or not (network.center or network.whiten):
        return Intake(shape)
    features = data.x.reshape(len(data), -1)
    mean, spread = features.mean(axis=0, dtype=np.float64), features.std(axis=0, dtype=np.float64)
    return Intake(shape, mean=mean, spread=np.where(np.ptp(features, axis=0) > 0, spread, 1.0))


def check_size(network: Network) -> None:
    """Refuse, before any trial or fit, a network that is too large whatever its inputs turn out to be."""
    _check_memory(Layout((1, *network.hidden, 1), network.bias))


def initial_stack(samples: HostArray, classes: int, recipe: Recipe) -> Stack:
    """`samples` have been through the intake."""
    network, training, pixels = recipe.network, recipe.training, samples.dtype == np.uint8
    height, width, channels = samples.shape[1:]
    window = (max(1, round(height * network.crop)), max(1, round(width * network.crop)), channels)
    encoding, projection = Encoding(pixels, 1 / 255 if pixels else 1.0), None

    if network.whiten or (network.center and (pixels or height * width > 1)):
        centred = _some_windows(samples, window, recipe)
        mean = centred.mean(axis=0, dtype=np.float64).astype(np.float32)
        centred -= mean
        # Floats come in any unit, so they get a spread of one. Whitening does that by itself.
        encoding = replace(encoding, offset=mean, scale=encoding.scale if pixels else 1 / _spread(centred))
        if network.whiten:
            centred *= np.float32(encoding.scale)
            projection = fit_whitening(centred, network.whiten, training.seed)

    inputs = int(np.prod(window)) if projection is None else len(projection)
    layout = Layout((inputs, *network.hidden, 1 if classes == 2 else classes), network.bias)
    _check_memory(layout)
    values = initial_values(layout, network.init, training.seed)
    loss = Loss.SIGMOID if classes == 2 else Loss.SOFTMAX
    stack = Stack(layout, values, window, encoding, loss, projection=projection)
    if network.init == "local" and network.hidden and height * width > 1:
        localize(stack, training.seed)
    return stack


def draw_views(
    random: np.random.Generator, count: int, slack: tuple[int, int], shift: int, mirror: bool
) -> HostArray:
    """Return rows of (top, left, mirrored). `slack` is how much larger an image is than its window."""
    highest = (slack[0] + shift, slack[1] + shift, int(mirror))
    return random.integers((-shift, -shift, 0), highest, (count, 3), endpoint=True)


def prediction_views(slack: tuple[int, int], mirror: bool) -> HostArray | None:
    """An even grid of the windows within the image, and their mirror images if training saw those."""
    counts = (min(1 + -(-room // VIEW_SPACING), VIEWS_PER_SIDE) for room in slack)
    tops, lefts = (
        np.linspace(0, room, count).round().astype(int) for room, count in zip(slack, counts, strict=True)
    )
    views = np.array(list(product(tops, lefts, range(1 + mirror))))
    return views if len(views) > 1 else None


def slack_of(samples: HostArray, window: tuple[int, int, int]) -> tuple[int, int]:
    return samples.shape[1] - window[0], samples.shape[2] - window[1]


def _check_memory(layout: Layout) -> None:
    check_memory(BYTES_PER_PARAMETER * layout.size, f"A network of {layout.size:,} parameters")


def _spread(centred: HostArray) -> float:
    """The squares are taken in float64, as float32 would overflow or vanish."""
    return float(np.sqrt(np.einsum("ij,ij->", centred, centred, dtype=np.float64) / centred.size)) or 1.0


def _some_windows(samples: HostArray, window: tuple[int, int, int], recipe: Recipe) -> HostArray:
    """Return a seeded sample of what the network will see, as (windows, features)."""
    random, features = np.random.default_rng(recipe.training.seed), int(np.prod(window))
    chosen = np.sort(random.permutation(len(samples))[: max(500, FITTED_VALUES // features)])
    views = draw_views(random, len(chosen), slack_of(samples, window), 0, recipe.training.mirror)
    windows = np.empty((len(chosen), *window), np.float32)
    for out, row, (top, left, mirrored) in zip(windows, chosen, views.tolist(), strict=True):
        out[...] = samples[row, top : top + window[0], left : left + window[1]][:, :: -1 if mirrored else 1]
    return windows.reshape(len(chosen), features)
