"""The time from files to pixels."""

import io
import os
import shutil
from concurrent.futures import ThreadPoolExecutor
from itertools import cycle, islice
from pathlib import Path

import joblib
import numpy as np
import pytest
from PIL import Image

import purrceptron as pc
from purrceptron.data import draw_pets

PHOTOS = os.environ.get("PURRCEPTRON_BENCH_PHOTOS")
FACTS = {"table": "loading", "rounds": 3, "round_seconds": 0}


def drawn_jpegs():
    for face in draw_pets(50, seed=0).x:
        noise = np.random.default_rng(0).normal(0, 6, (375, 500, 3))
        photo = np.asarray(Image.fromarray(face).resize((500, 375))) + noise
        Image.fromarray(photo.clip(0, 255).astype(np.uint8)).save(encoded := io.BytesIO(), "JPEG", quality=85)
        yield encoded.getvalue()


@pytest.fixture(scope="module")
def folder(tmp_path_factory, pytestconfig):
    """Original-size JPEGs: copies of those in PURRCEPTRON_BENCH_PHOTOS, or else drawn ones."""
    files = map(Path.read_bytes, sorted(Path(PHOTOS).rglob("*.jpg"))) if PHOTOS else drawn_jpegs()
    jpegs = (content for content in files if content.startswith(b"\xff\xd8"))
    root = tmp_path_factory.mktemp("photos")
    for number, content in enumerate(
        islice(cycle(jpegs), 500 if pytestconfig.getoption("--quick") else 2_000)
    ):
        (root / f"{('cat', 'dog')[number % 2]}.{number:04}.jpg").write_bytes(content)
        os.utime(root / f"{('cat', 'dog')[number % 2]}.{number:04}.jpg", (0, 0))
    yield root
    shutil.rmtree(root)


def plain_pillow(folder):
    def load(path):
        with Image.open(path) as photo:
            return np.asarray(photo.convert("RGB").resize((64, 64), Image.Resampling.BILINEAR))

    with ThreadPoolExecutor(joblib.cpu_count()) as threads:
        return np.stack(list(threads.map(load, sorted(folder.iterdir()))))


def test_plain_pillow(measure, folder):
    measure(lambda _: plain_pillow(folder), row="JPEGs", name="plain Pillow", **FACTS)


@pytest.mark.parametrize("cached", [False, True], ids=["first run", "second run"])
def test_jpegs(measure, monkeypatch, folder, cached):
    monkeypatch.setenv("PURRCEPTRON_CACHE_GB", "4" if cached else "0")
    assert np.abs(pc.load_dataset(folder).x - plain_pillow(folder).astype(int)).mean() < 3
    row = "JPEGs, second run" if cached else "JPEGs"
    measure(
        lambda _: pc.load_dataset(folder).x, row=row, against="JPEGs", name="purrceptron", ours=True, **FACTS
    )


@pytest.mark.parametrize("row", ["prepared file, opened", "prepared file, every pixel verified"])
def test_prepared(measure, images, tmp_path, row):
    data, path = pc.load_dataset(images[0]), tmp_path / "prepared.h5"
    pc.save_prepared(data, path)
    assert np.array_equal(pc.load_dataset(path).x, data.x)
    attribute = "y" if row.endswith("opened") else "x"
    measure(
        lambda _: getattr(pc.load_dataset(path), attribute), row=row, name="purrceptron", ours=True, **FACTS
    )
    path.unlink()
