"""Samples and weights as pictures, in URLs that hold their own content."""

import base64
import io
from typing import NamedTuple

import numpy as np
from PIL import Image

from purrceptron.contract import HostArray
from purrceptron.data import Dataset
from purrceptron.intake import as_images
from purrceptron.model import Model

MOST_MISTAKES, MOST_UNITS, LARGEST_SIDE = 16, 24, 128


class Mistake(NamedTuple):
    picture: str
    truth: str
    answer: str
    probability: float


def data_url(content: bytes, media_type: str) -> str:
    return f"data:{media_type};base64,{base64.b64encode(content).decode()}"


def confident_mistakes(data: Dataset, probabilities: HostArray) -> list[Mistake]:
    """`data` counts in the model's classes. Samples that are no images give none."""
    if not (shape := as_images(data.x.shape[1:])):
        return []
    answers = probabilities.argmax(axis=1)
    wrong = np.flatnonzero(answers != data.y)
    # The true class's probability still orders those whose answer rounds to 1.
    rows = wrong[np.lexsort((probabilities[wrong, data.y[wrong]], -probabilities[wrong].max(axis=1)))]
    return [
        Mistake(
            _picture(data.x[row].reshape(shape)),
            data.classes[data.y[row]],
            data.classes[answers[row]],
            float(probabilities[row].max()),
        )
        for row in rows[:MOST_MISTAKES]
    ]


def first_layer(model: Model) -> list[str]:
    """What the strongest units of the first layer multiply the pixels by, with any whitening folded in."""
    if not as_images(model.intake.shape):
        return []
    weights, projection = model.get_weights()[0].weights, model.stack.projection
    strongest = weights[np.argsort(-np.linalg.norm(weights, axis=1), kind="stable")[:MOST_UNITS]]
    patterns = strongest if projection is None else strongest @ projection
    return [_picture(_around_grey(pattern).reshape(model.stack.window)) for pattern in patterns]


def _around_grey(weights: HostArray) -> HostArray:
    """Zero is grey. A few extreme weights are clipped, so that they do not wash out the rest."""
    reach = np.quantile(np.abs(weights), 0.99) or 1
    return np.asarray((127.5 * (1 + weights / reach)).clip(0, 255).round(), np.uint8)


def _picture(image: HostArray) -> str:
    if image.dtype != np.uint8:
        image = (255 * (image - image.min()) / (np.ptp(image) or 1)).astype(np.uint8)
    picture = Image.fromarray(image[..., :3] if image.shape[2] >= 3 else image[..., 0])
    picture.thumbnail((LARGEST_SIDE, LARGEST_SIDE))
    picture.save(content := io.BytesIO(), "png")
    return data_url(content.getvalue(), "image/png")
