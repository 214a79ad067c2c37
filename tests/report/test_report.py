import base64
import io
import shutil
from dataclasses import replace

import numpy as np
import pytest
from PIL import Image
from threadpoolctl import threadpool_limits

pytest.importorskip("matplotlib")

import purrceptron as pc
from purrceptron.errors import FileError
from purrceptron.history import History
from purrceptron.report import pictures, write_report
from tests.cli.shades import shades

CLASSES = ["<script>document.title = 'run'</script>", '"><img src=x> $\\frac$ 猫\x1b\n']


@pytest.fixture(autouse=True)
def _one_thread():
    with threadpool_limits(1):
        yield


def trained(data, **settings):
    recipe = pc.Recipe(pc.Network([6], center=True), pc.Training("sgd", 0.1, 30)).changed(**settings)
    return pc.train(data, recipe.network, recipe.training, backend="numpy")


def pixels_of(url):
    return np.asarray(Image.open(io.BytesIO(base64.b64decode(url.partition(",")[2]))))


@pytest.fixture
def page():
    playwright = pytest.importorskip("playwright.sync_api")
    if not (chromium := shutil.which("chromium") or shutil.which("chromium-browser")):
        pytest.skip("Chromium is not installed")
    with playwright.sync_playwright() as driver, driver.chromium.launch(executable_path=chromium) as browser:
        yield browser.new_page(offline=True)


def test_the_page_in_chromium(page, tmp_path):
    train, test = shades(CLASSES), shades(CLASSES, seed=1)
    test = pc.Dataset(test.x, np.where(np.arange(40) < 4, 1, test.y), CLASSES)  # four wrong labels
    path, requests, complaints = tmp_path / "report.html", [], []
    write_report(trained(train), test, path, train=train, title="<i>pets</i>")
    page.on("request", lambda request: requests.append(request.url))
    page.on("console", lambda message: complaints.append(message.text))
    page.goto(path.as_uri())

    def texts(selector):
        return page.locator(selector).all_inner_texts()

    assert ([url for url in requests if not url.startswith("data:")], complaints) == ([path.as_uri()], [])
    assert page.title() == "<i>pets</i> · Purrceptron"
    assert texts("#scores strong") == ["90.0%", "90.0%", "60.0%"]
    assert texts("#confusion td") == ["16", "0", "4", "20"]
    assert texts("#classes td") == [
        *(CLASSES[0], "16", "100.0%", "80.0%"),
        *(r'"><img src=x> $\frac$ 猫\x1b\n', "24", "83.3%", "100.0%"),
    ]
    assert [page.locator(f"#{part} img").count() for part in ("curves", "mistakes", "weights")] == [2, 4, 6]
    assert page.evaluate("[...document.images].every(image => image.naturalWidth > 0)")
    page.set_viewport_size({"width": 380, "height": 800})
    assert page.evaluate("document.documentElement.scrollWidth") == 380


def test_mistakes_come_surest_first():
    data = shades(each=2)
    probabilities = np.array([[0.4, 0.6], [0.9, 0.1], [0.8, 0.2], [0.3, 0.7]])
    mistakes = pictures.confident_mistakes(data, probabilities)
    assert [mistake[1:] for mistake in mistakes] == [("light", "dark", 0.8), ("dark", "light", 0.6)]
    np.testing.assert_array_equal(pixels_of(mistakes[0].picture), data.x[2])


def test_a_whitened_layer_is_pictured_on_the_pixels():
    model = trained(shades(), hidden=[1], whiten=5, crop=0.75)
    (picture,) = map(pixels_of, pictures.first_layer(model))
    pattern = model.get_weights()[0].weights @ model.stack.projection
    assert picture.shape == (6, 6, 3)
    assert np.corrcoef(picture.ravel(), pattern.ravel())[0, 1] > 0.99


def test_features_with_many_classes_and_no_test_part(tmp_path):
    y = np.arange(25).repeat(5)
    data = pc.Dataset(np.eye(25)[y] + np.random.default_rng(0).normal(0, 0.01, (125, 25)), y)
    write_report(trained(data, validation_fraction=0.2), data, tmp_path / "report.html")
    page = (tmp_path / "report.html").read_text("utf-8")
    assert 'alt="The confusion matrix"' in page
    assert "four fifths" in page
    assert 'id="weights"' not in page


def test_a_model_without_epochs_and_one_grey_float_image_a_class(tmp_path):
    data = pc.Dataset(shades(each=1).x[..., 0] / 255, [0, 1])
    model = replace(trained(data), history=History())
    write_report(model, pc.Dataset(data.x, [1, 0]), tmp_path / "report.html")
    page = (tmp_path / "report.html").read_text("utf-8")
    assert "too few samples" in page
    assert page.count("taken for") == 2


def test_only_a_report_is_replaced(tmp_path):
    data, path = shades(), tmp_path / "index.html"
    model = trained(data)
    path.write_text("<!DOCTYPE html>\nmine")
    with pytest.raises(FileError, match="is not a report"):
        write_report(model, data, path)
    assert path.read_text().endswith("mine")
    path.unlink()
    for title in ("first", "second"):
        write_report(model, data, path, title=title)
    assert "<h1>second</h1>" in path.read_text("utf-8")
