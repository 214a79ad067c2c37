import subprocess
import sys
import zipfile

import h5py
import numpy as np
import pytest

from tests.data.files import make_folder

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="only Linux enforces a cap on address space")

CAPPED = """
import resource, sys, psutil
from purrceptron.data import load_dataset
from purrceptron.errors import DataError
cap = psutil.Process().memory_info().vms + 400_000_000
resource.setrlimit(resource.RLIMIT_AS, (cap, cap))
resource.setrlimit(resource.RLIMIT_CPU, (5, 5))
try:
    load_dataset(sys.argv[1], *map(int, sys.argv[2:]))
except DataError as error:
    print(error)
"""


def refusal(*arguments):
    return subprocess.check_output([sys.executable, "-c", CAPPED, *arguments], text=True, timeout=60)


@pytest.mark.parametrize(("rows", "size"), [(10**9, "12,288.0 GB"), (10**5, "1.2 GB"), (10, "never written")])
def test_declared_hdf5_size(rows, size, tmp_path):
    with h5py.File(tmp_path / "data.h5", "w") as file:
        file.create_dataset("x", (rows, 64, 64, 3), np.uint8, chunks=(1, 64, 64, 3))[: rows > 10] = 1
        file["y"] = [0, 1]
    assert size in refusal(tmp_path / "data.h5")


def test_declared_npz_size(tmp_path):
    with zipfile.ZipFile(tmp_path / "data.npz", "w") as archive:
        for name in ("x.npy", "y.npy"):
            with archive.open(name, "w") as file:
                header = {"descr": "<f4", "fortran_order": False, "shape": (10**9, 1000)}
                np.lib.format.write_array_header_1_0(file, header)
    assert "4,000.0 GB" in refusal(tmp_path / "data.npz")


@pytest.mark.parametrize(("each", "size"), [(10**9, "to 3.0 GB"), (3 * 10**9, "a file of 3.0 GB")])
def test_archive_expansion(each, size, tmp_path):
    with zipfile.ZipFile(tmp_path / "data.zip", "w") as archive:
        for number in range(3):
            archive.writestr(f"cat.{number}.jpg", b"")
            archive.filelist[-1].file_size = each
    assert size in refusal(tmp_path / "data.zip")


def test_images_too_many_for_their_size(tmp_path):
    make_folder(tmp_path, ["cat.0.png", "dog.0.png"])
    assert "2 images of 15000×15000 would take 1.4 GB" in refusal(tmp_path, "15000")
