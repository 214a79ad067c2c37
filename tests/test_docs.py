"""The manual's examples run, and its links lead somewhere."""

import re
from pathlib import Path

import pytest
from PIL import Image

import purrceptron as pc
from purrceptron.data import draw_pets

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]
# The other pages' examples run with those features' own tests.
EXAMPLES = {
    "README.md": None,
    "docs/data.md": None,
    "docs/formats.md": None,
    "docs/training.md": None,
    "docs/tuning.md": "optuna",
}


@pytest.fixture
def photos(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    pets = draw_pets(120, seed=0, size=32)
    for number, (pixels, label) in enumerate(zip(pets.x, pets.y, strict=True)):
        (folder := tmp_path / "photos" / pets.classes[label]).mkdir(parents=True, exist_ok=True)
        Image.fromarray(pixels).save(folder / f"{number}.png")
    Image.fromarray(pets.x[0]).save("whiskers.jpg")
    pc.train(pets, pc.Network(), pc.Training(epochs=1), backend="numpy").save("pets.h5")


@pytest.mark.usefixtures("photos")
@pytest.mark.parametrize("page", EXAMPLES)
def test_the_examples_run(page):
    if EXAMPLES[page]:
        pytest.importorskip(EXAMPLES[page])
    examples = re.findall(r"```python\n(.*?)```", (ROOT / page).read_text("utf-8"), re.DOTALL)
    assert examples
    exec(compile("\n".join(examples), page, "exec"), {})


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_the_links_lead_somewhere(page):
    for file, anchor in re.findall(r"\]\((?!https?:)([^)#]*)#?([^)]*)\)", page.read_text("utf-8")):
        target = page.parent / file if file else page
        assert target.exists(), file
        if anchor:
            headings = re.findall(r"^#+ (.*)", target.read_text("utf-8"), re.MULTILINE)
            assert anchor in [re.sub(r"[^\w -]", "", each).lower().replace(" ", "-") for each in headings]
