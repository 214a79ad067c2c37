import json
from typing import NamedTuple

import pytest
from threadpoolctl import threadpool_limits

from purrceptron.cli import main
from tests.cli.shades import QUICK, write_shades


class Result(NamedTuple):
    status: int
    out: str
    err: str

    @property
    def json(self):
        assert self.status == 0, self.err
        return json.loads(self.out)

    def is_error(self, words):
        """A user's mistake is one last line that names the cause, and no result."""
        last = self.err.splitlines()[-1] if self.err else ""
        return self.status != 0 and not self.out and last.startswith("Error: ") and words in last


@pytest.fixture(autouse=True)
def _own_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("PURRCEPTRON_BACKEND", "numpy")
    with threadpool_limits(1):
        yield


@pytest.fixture
def run(capsys):
    def run(*arguments):
        with pytest.raises(SystemExit) as exit_:
            main(list(map(str, arguments)))
        return Result(exit_.value.code, *capsys.readouterr())

    return run


@pytest.fixture
def photos(tmp_path):
    return write_shades(tmp_path / "photos").relative_to(tmp_path)


@pytest.fixture
def model(run, photos):
    return run("train", photos, *QUICK, "--json").json["model"]
