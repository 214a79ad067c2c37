"""Cartoon cats and dogs, for a demo that needs no download. Only their shapes tell them apart."""

import colorsys
import math
from random import Random

import numpy as np
from PIL import Image, ImageDraw

from purrceptron.data.dataset import Dataset
from purrceptron.data.decoding import allocate
from purrceptron.data.image_settings import ImageSettings

Colour = tuple[int, ...]
Point = tuple[float, float]

OVERSAMPLING = 2  # Pillow draws without antialiasing
INK = (30, 24, 24)
PINK = (232, 140, 150)
SIDES = (-1, 1)


def draw_pets(count: int, seed: int, size: int = 64) -> Dataset:
    """`count` drawn faces, cats and dogs in turn."""
    random = Random(seed)
    pixels = allocate(count, ImageSettings(size, size))
    labels = np.arange(count) % 2
    for row, label in enumerate(labels):
        face = _Face(random, size * OVERSAMPLING)
        (_draw_dog if label else _draw_cat)(face, random)
        pixels[row] = np.asarray(face.image.reduce(OVERSAMPLING))
    return Dataset(pixels, labels, ("cat", "dog"))


class _Face:
    """A canvas on which the head has a radius of about 1, wherever it lies and however it tilts."""

    def __init__(self, random: Random, side: int) -> None:
        self.image = Image.new("RGB", (side, side), _colour(random.random(), 0.3, random.uniform(0.7, 1)))
        self._pen = ImageDraw.Draw(self.image)
        # As complex numbers, one product scales and turns a point.
        self._centre = side * complex(random.uniform(0.42, 0.58), random.uniform(0.46, 0.6))
        tilt = random.uniform(-0.3, 0.3)
        self._axis = side * random.uniform(0.23, 0.32) * complex(math.cos(tilt), math.sin(tilt))
        hue, saturation, value = random.uniform(0.03, 0.12), random.uniform(0, 0.8), random.uniform(0.3, 0.85)
        self.fur = _colour(hue, saturation, value)
        self.dark = _colour(hue, saturation, value * 0.6)
        self.light = _colour(hue, saturation * 0.5, min(1, value + 0.25))
        self.iris = _colour(random.uniform(0.08, 0.55), 0.6, 0.85)

    def polygon(self, colour: Colour, *points: Point) -> None:
        self._pen.polygon(self._placed(points), colour)

    def oval(self, colour: Colour, x: float, y: float, width: float, height: float, lean: float = 0) -> None:
        self.polygon(colour, *((x + width * dx + lean * dy, y + height * dy) for dx, dy in _CIRCLE))

    def line(self, colour: Colour, *points: Point) -> None:
        self._pen.line(self._placed(points), colour, max(1, round(abs(self._axis) * 0.045)))

    def _placed(self, points: tuple[Point, ...]) -> list[Point]:
        placed = (self._centre + self._axis * complex(*point) for point in points)
        return [(point.real, point.imag) for point in placed]


_CIRCLE = [(math.cos(step * math.tau / 20), math.sin(step * math.tau / 20)) for step in range(20)]


def _draw_cat(face: _Face, random: Random) -> None:
    tip_x, tip_y = random.uniform(0.65, 1), -random.uniform(1.2, 1.55)
    for side in SIDES:
        face.polygon(face.dark, (side * 0.15, -0.7), (side * tip_x, tip_y), (side * 0.98, -0.2))
        face.polygon(PINK, (side * 0.4, -0.7), (side * tip_x * 0.92, tip_y * 0.8), (side * 0.82, -0.4))
    _draw_head(face, random, random.uniform(1, 1.15), random.uniform(0.82, 0.95), pupil=0.05)
    droop = random.uniform(-0.1, 0.1)
    for side in SIDES:
        face.oval(face.light, side * 0.17, 0.4, 0.23, 0.17)
        face.line(INK, (0, 0.3), (side * 0.1, 0.47), (side * 0.25, 0.44))
        for fan in (-0.2, 0, 0.2):
            face.line(INK, (side * 0.4, 0.38 + fan / 4), (side * 1.3, 0.38 + fan + droop))
    face.polygon(random.choice((PINK, INK)), (-0.12, 0.17), (0.12, 0.17), (0, 0.33))


def _draw_dog(face: _Face, random: Random) -> None:
    width = random.uniform(0.85, 1.05)
    _draw_head(face, random, width, random.uniform(0.9, 1.05), pupil=0.11)
    ear, snout = random.uniform(0.4, 0.75), random.uniform(0.38, 0.55)
    for side in SIDES:
        face.oval(face.dark, side * width, ear - 0.8, 0.28, ear, lean=side * random.uniform(0.05, 0.25))
    face.oval(face.light, 0, 0.52, 0.46, snout)
    if random.random() < 0.6:
        face.oval(PINK, 0, 0.85, 0.14, random.uniform(0.15, 0.28))
    for side in SIDES:
        face.line(INK, (0, 0.35), (0, 0.6), (side * 0.17, 0.7), (side * 0.34, 0.6))
    face.oval(random.choice((PINK, INK)), 0, 0.3, 0.2, 0.14)


def _draw_head(face: _Face, random: Random, width: float, height: float, pupil: float) -> None:
    face.oval(face.fur, 0, 0, width, height)
    if random.random() < 0.5:
        patch = random.choice((face.dark, face.light))
        face.oval(patch, random.choice((-0.38, 0, 0.38)), -0.3, random.uniform(0.15, 0.35), 0.4)
    spacing, opening = random.uniform(0.33, 0.45), random.uniform(0.11, 0.19)
    for side in SIDES:
        face.oval(face.iris, side * spacing, -0.17, 0.18, opening)
        face.oval(INK, side * spacing, -0.17, pupil, opening * 0.85)


def _colour(hue: float, saturation: float, value: float) -> Colour:
    return tuple(round(255 * channel) for channel in colorsys.hsv_to_rgb(hue, saturation, value))
