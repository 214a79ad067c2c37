"""Exports are run by the very code that docs/export.md shows."""

import re
import subprocess
import sys
from dataclasses import replace
from pathlib import Path

import numpy as np
import onnx
import pytest
import safetensors.numpy
from numpy.testing import assert_allclose

import purrceptron as pc
from purrceptron.contract import Activation
from purrceptron.errors import FileError
from purrceptron.export import onnx_file
from purrceptron.export.portable import ExportError
from purrceptron.recipes import BLANK, RECIPES

TOLERANCE = 1e-5
PAGE = (Path(__file__).parents[2] / "docs" / "export.md").read_text("utf-8")
ONNX_CODE, TORCH_CODE, WEIGHTS_CODE = re.findall(r"```python\n(.*?)```", PAGE, re.DOTALL)
RUNTIMES = {".onnx": ("onnxruntime", ONNX_CODE), ".safetensors": ("torch", TORCH_CODE)}

PLAIN = BLANK.changed(hidden=(9, 5), optimizer="adam", epochs=5, batch_size=16)
VIEWED = PLAIN.changed(resolution=6, crop=0.7, mirror=True, center=True)
# A recipe, the shape and type of a sample, and the number of classes.
MODELS = {
    **{name: (recipe.changed(epochs=3), (64, 64, 3), np.uint8, 2) for name, recipe in RECIPES.items()},
    "squares of three with a rest": (VIEWED, (20, 26, 3), np.uint8, 3),
    "grey": (VIEWED.changed(whiten=8), (13, 15), np.uint8, 11),
    "grey with a channel": (VIEWED.changed(crop=1.0), (24, 24, 1), np.uint8, 2),
    "float images": (VIEWED, (13, 12, 3), np.float32, 4),
    "float64 images": (VIEWED.changed(precision="float64", whiten=8), (13, 12), np.float64, 2),
    "table": (PLAIN.changed(center=True), (7,), np.float64, 3),
    "table as it is": (PLAIN.changed(hidden=()), (7,), np.float32, 3),
    "whitened table": (PLAIN.changed(whiten=4, bias=False), (7,), np.float64, 2),
    "volumes": (PLAIN.changed(center=True), (2, 3, 6), np.float64, 2),
    "bytes without hidden layers": (PLAIN.changed(hidden=(), bias=False), (7,), np.uint8, 2),
}


def trained(recipe, shape, dtype, classes):
    """Tables in float64 lie far from zero, where rounding them to float32 would show."""
    random, y = np.random.default_rng(0), np.arange(120) % classes
    x = 60 * random.random((classes, *shape))[y] + 190 * random.random((len(y), *shape))
    far = len(shape) == 1 and dtype == np.float64
    x = (x if dtype == np.uint8 else x / 10_000 + 48.85 if far else x / 50).astype(dtype)
    data = pc.Dataset(x, y, [f'{number} é"' for number in range(classes)])
    return pc.train(data, recipe.network, recipe.training, backend="numpy"), data.x


@pytest.fixture(scope="module", params=MODELS)
def case(request):
    return trained(*MODELS[request.param])


@pytest.fixture
def model():
    return trained(*MODELS["table"])[0]


@pytest.fixture(autouse=True)
def _in_an_empty_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


@pytest.mark.parametrize("suffix", RUNTIMES)
def test_an_export_gives_the_models_probabilities(case, suffix):
    (model, x), (library, code) = case, RUNTIMES[suffix]
    pytest.importorskip(library)
    pc.export_model(model, f"pets{suffix}")
    for images in (x, x[:1]):
        exec(code, names := {"images": images})
        assert_allclose(
            names["probabilities"], model.predict_proba(images), rtol=0, atol=TOLERANCE, strict=True
        )
    assert tuple(names["classes"]) == model.classes


def test_the_graph_is_valid_onnx(case):
    pc.export_model(case[0], "pets.onnx")
    onnx.checker.check_model("pets.onnx", full_check=True)


def test_the_documented_change_of_weights(model):
    exec(WEIGHTS_CODE, {"model": model})
    assert not model.get_weights()[0].weights[:, 0].any()


def test_the_command(model):
    model.save("pets.h5")
    command = [sys.executable, "-m", "purrceptron", "export", "pets.h5"]
    assert subprocess.check_output([*command, "pets.onnx"], text=True) == "Saved pets.onnx\n"
    refused = subprocess.run([*command, "pets.h5"], capture_output=True, text=True)
    assert refused.returncode == 1
    assert refused.stderr == "Error: The name 'pets.h5' gives no format. End it in .onnx or .safetensors.\n"


@pytest.mark.parametrize("suffix", RUNTIMES)
def test_only_an_earlier_export_is_replaced(model, suffix):
    path = Path(f"pets{suffix}")
    foreign = onnx.helper.make_model(onnx.GraphProto(), producer_name="another").SerializeToString()
    for content in (model.save("pets.h5").read_bytes(), b"notes", foreign, safetensors.numpy.save({})):
        path.write_bytes(content)
        with pytest.raises(FileError, match="not an earlier export"):
            pc.export_model(model, path)
        assert path.read_bytes() == content

    path.write_bytes(b"")
    pc.export_model(model, path)
    size = path.stat().st_size
    pc.export_model(trained(*MODELS["grey"])[0], path)
    assert path.stat().st_size > size
    assert {each.name for each in Path().iterdir()} == {"pets.h5", path.name}


def test_a_folder_that_is_missing_or_in_the_way(model):
    with pytest.raises(FileError, match="Cannot write"):
        pc.export_model(model, "missing/pets.onnx")
    Path("pets.onnx").mkdir()
    with pytest.raises(FileError, match="exists"):
        pc.export_model(model, "pets.onnx")


def test_what_cannot_be_represented_is_refused_and_leaves_no_file(model, monkeypatch):
    tanh = replace(model, stack=replace(model.stack, activation=Activation.TANH))
    narrow = replace(model, intake=replace(model.intake, spread=np.full(7, 1e-320)))
    monkeypatch.setattr(onnx_file, "MOST_BYTES", 100)
    for refused, reason in ((tanh, "Only ReLU"), (narrow, "overflow float64"), (model, "2 GiB")):
        with pytest.raises(ExportError, match=reason):
            pc.export_model(refused, "pets.onnx")
    assert not list(Path().iterdir())


def test_a_missing_library_names_the_extra(model, monkeypatch):
    monkeypatch.delitem(sys.modules, onnx_file.__name__)
    monkeypatch.setitem(sys.modules, "onnx", None)
    with pytest.raises(ImportError, match=r'pip install "\.\[export\]"'):
        pc.export_model(model, "pets.onnx")
