import os
from pathlib import Path

import pytest
from hypothesis import settings

from tests.browsing import browser, open_page, window  # noqa: F401
from wildmatch.cli.app import main
from wildmatch.datasets.synthetic import draw_collection
from wildmatch.models.registry import MODELS

settings.register_profile("seeded", derandomize=True, deadline=None, max_examples=40, database=None)
settings.load_profile("seeded")


@pytest.fixture(scope="session", autouse=True)
def shared_cache(tmp_path_factory):
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("WILDMATCH_CACHE", str(tmp_path_factory.mktemp("cache")))
        patch.setenv("WILDMATCH_CONFIG", str(tmp_path_factory.mktemp("config")))
        yield


@pytest.fixture
def empty_cache(tmp_path, monkeypatch):
    monkeypatch.setenv("WILDMATCH_CACHE", str(tmp_path / "cache"))
    return tmp_path / "cache"


@pytest.fixture
def on_a_laptop(monkeypatch):
    """`auto` chooses other models and stages where there is a GPU."""
    monkeypatch.setattr("wildmatch.models.devices.has_gpu_driver", lambda: False)
    monkeypatch.setattr("torch.cuda.is_available", lambda: False)


@pytest.fixture(scope="session")
def drawn(tmp_path_factory):
    """A folder of 8 drawn individuals, each with 3 gallery photos and 2 queries."""
    return draw_collection(tmp_path_factory.mktemp("drawn"), individuals=8).parent


@pytest.fixture(scope="session")
def real_data():
    folder = os.environ.get("WILDMATCH_TEST_DATA")
    if not folder or not Path(folder).is_dir():
        pytest.skip("needs real photos: set WILDMATCH_TEST_DATA")
    return Path(folder).resolve()


@pytest.fixture(scope="session")
def matcher_weights():
    if not all(source.on_disk() for name in ("aliked", "disk") for source in MODELS[name].sources):
        pytest.skip("needs ALIKED, DISK and LightGlue: set WILDMATCH_WEIGHTS")


@pytest.fixture
def run(capsys, tmp_path, monkeypatch):
    """Runs a command in tmp_path, checks its exit status, and returns what it printed."""
    monkeypatch.chdir(tmp_path)

    def command(*arguments, status=0):
        capsys.readouterr()
        with pytest.raises(SystemExit) as stop:
            main([str(argument) for argument in arguments])
        printed = capsys.readouterr()
        assert stop.value.code == status, printed.err
        return printed

    return command
