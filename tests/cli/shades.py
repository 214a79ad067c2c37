"""Images that any network can tell apart: each class is noise around a shade of its own."""

import numpy as np
from PIL import Image

import purrceptron as pc

QUICK = [
    *("--recipe", "dogs-vs-cats", "--hidden", "8", "--size", "8", "--set", "center=true"),
    *("--learning-rate", "0.1", "--epochs", "30"),
]


def shades(classes=("dark", "light"), each=20, seed=0):
    y = np.arange(len(classes)).repeat(each)
    noise = np.random.default_rng(seed).integers(0, 50, (len(y), 8, 8, 3))
    return pc.Dataset((noise + 200 * y.reshape(-1, 1, 1, 1) // max(y[-1], 1)).astype(np.uint8), y, classes)


def write_shades(folder, *arguments, **options):
    data = shades(*arguments, **options)
    for row, (pixels, label) in enumerate(zip(data.x, data.y, strict=True)):
        path = folder / data.classes[label] / f"{row:02}.png"
        path.parent.mkdir(parents=True, exist_ok=True)
        Image.fromarray(pixels).save(path)
    return folder
