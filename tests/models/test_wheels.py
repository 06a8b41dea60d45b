import sys
from dataclasses import replace
from importlib import import_module
from zipfile import ZipFile

import pytest

from wildmatch.models.weights import WeightsUnavailable, Wheel
from wildmatch.storage import content_hash


@pytest.fixture
def wheel(tmp_path, empty_cache, monkeypatch):
    """pip finds it in a folder, and nowhere else."""
    with ZipFile(file := tmp_path / "spotted-1.0-py3-none-any.whl", "w") as archive:
        archive.writestr("spotted.py", "SPOTS = 7")
        archive.writestr("spotted-1.0.dist-info/WHEEL", "Wheel-Version: 1.0")
        archive.writestr(
            "spotted-1.0.dist-info/METADATA",
            "Metadata-Version: 2.1\nName: spotted\nVersion: 1.0\nRequires-Dist: dataclasses>=0.8",
        )
    monkeypatch.setenv("PIP_NO_INDEX", "1")
    monkeypatch.setenv("PIP_FIND_LINKS", str(tmp_path))
    monkeypatch.setattr(sys, "path", sys.path.copy())
    return Wheel("spotted", "1.0", content_hash(file))


def test_a_wheel_is_fetched_and_imported_only_if_it_is_the_published_one(wheel):
    with pytest.raises(WeightsUnavailable, match="not the file"):
        replace(wheel, sha256="0" * 64).make_importable()
    with pytest.raises(ImportError):
        import_module("spotted")
    wheel.make_importable()
    assert import_module("spotted").SPOTS == 7


def test_a_failed_download_names_the_cure(wheel):
    with pytest.raises(WeightsUnavailable, match=r"pip download --no-deps spotted==2\.0"):
        replace(wheel, version="2.0").find()
