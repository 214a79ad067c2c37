"""Installs in new environments outside the checkout. These tests need a package index."""

import os
import re
import subprocess
import sys
import tomllib
from pathlib import Path

import pytest

pytestmark = pytest.mark.slow

ROOT = Path(__file__).parents[1]
PROJECT = tomllib.loads((ROOT / "pyproject.toml").read_text("utf-8"))["project"]


def run(*command, folder):
    result = subprocess.run(command, cwd=folder, capture_output=True, text=True, timeout=1_200)
    assert result.returncode == 0, result.stdout[-8_000:] + result.stderr[-8_000:]
    return result.stdout


class Environment:
    def __init__(self, folder):
        self.folder, self.programs = folder, folder / "venv" / ("Scripts" if os.name == "nt" else "bin")
        self.uv("venv", "--python", sys.executable, "venv")

    def uv(self, *arguments):
        return run(sys.executable, "-m", "uv", "--no-progress", *arguments, folder=self.folder)

    def pip(self, *arguments):
        return self.uv("pip", *arguments, "--python", self.folder / "venv")

    def versions(self):
        return dict(line.split("==") for line in self.pip("list", "--format", "freeze").splitlines())


@pytest.fixture
def environment(tmp_path, monkeypatch):
    pytest.importorskip("uv", reason="needs the dev extra")
    for variable in ("PYTHONPATH", "NUMBA_CACHE_DIR", "PURRCEPTRON_TEST_POSTGRES"):
        monkeypatch.delenv(variable, raising=False)
    return Environment(tmp_path)


@pytest.mark.parametrize("source", ["wheel", "sdist", "git"])
def test_the_demo_runs_on_a_light_install(environment, source, tmp_path):
    if source != "git":
        environment.uv("build", f"--{source}", "--python", sys.executable, "--out-dir", "dist", ROOT)
        (package,) = (tmp_path / "dist").glob("purrceptron*")
    elif (ROOT / ".git").exists():
        package = f"purrceptron @ git+{ROOT.as_uri()}"
    else:
        pytest.skip("this is no git checkout")
    environment.pip("install", package)

    assert [name for name in environment.versions() if re.search("torch|scipy|cuda|cupy|nvidia", name)] == []
    for kind in ("*.cu", "*.cuh", "*.html", "*.css", "*.pyi", "py.typed"):
        written = {path.name for part in ("engine", "backends") for path in (ROOT / part).rglob(kind)}
        assert {path.name for path in tmp_path.glob(f"venv/**/purrceptron*/**/{kind}")} == written

    said = run(environment.programs / "purrceptron", "demo", folder=tmp_path)
    assert "numba" in said
    assert float(re.search(r"unseen faces: ([\d.]+)%", said)[1]) > 90


def test_the_tests_pass_on_the_oldest_versions_allowed(environment):
    package = f"{ROOT}[test,heic,report,tune]"
    environment.pip("install", "--resolution", "lowest-direct", "--refresh-package", "purrceptron", package)
    oldest_numpy = next(need for need in PROJECT["dependencies"] if need.startswith("numpy>="))
    assert environment.versions()["numpy"].startswith(oldest_numpy.removeprefix("numpy>="))
    summary = run(environment.programs / "pytest", "--quiet", "-p", "no:cacheprovider", folder=ROOT)
    assert " passed" in summary
