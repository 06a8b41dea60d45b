import errno
import hashlib
import json
import os
import shutil
import subprocess
import sys
from dataclasses import dataclass
from pathlib import Path
from unittest.mock import Mock

import numpy as np
import pytest

import wildmatch
from tests.helpers import NO_WEIGHTS, NO_WEIGHTS_FLAGS, kill_when
from tests.test_fuzz import mutations
from wildmatch import keys
from wildmatch.cache import Cache, Job
from wildmatch.keys import key_of, unkeyed
from wildmatch.ops.backends import choose_backend


def match(table, root, **options):
    result = wildmatch.match(wildmatch.load(table, root=root), upright=True, **NO_WEIGHTS | options)
    return result.record["extracted"]["sift"], result.scores


def test_only_what_is_new_is_extracted(drawn, empty_cache, tmp_path):
    table = wildmatch.load(drawn).to_frame().head(20)
    assert match(table.head(10), drawn)[0] == 10
    extracted, scores = match(table, drawn)
    assert extracted == 10

    moved = shutil.copytree(drawn, tmp_path / "moved")
    extracted, again = match(table, moved)
    assert extracted == 0
    assert np.array_equal(again, scores)

    shutil.copy(drawn / "cat-08/1.jpg", moved / "cat-01/1.jpg")
    assert match(table, moved)[0] == 1
    assert match(table.assign(bbox=["0 0 500 380"] + [""] * 19), drawn)[0] == 1
    assert match(table.assign(mask=["[[0, 0, 500, 0, 250, 380]]"] + [""] * 19), drawn)[0] == 1
    assert match(table, drawn, mask="none")[0] == 20


def test_a_damaged_shard_is_made_again(drawn, empty_cache, caplog):
    table = wildmatch.load(drawn).to_frame().head(10)
    _, scores = match(table, drawn)
    for shard in empty_cache.rglob("*.shard"):
        content = bytearray(shard.read_bytes())
        content[len(content) // 2] ^= 1
        shard.write_bytes(content)
    extracted, again = match(table, drawn)
    assert extracted == 10
    assert np.array_equal(again, scores)
    assert "damaged" in caplog.text


def test_a_killed_run_resumes(drawn, empty_cache, tmp_path):
    table = wildmatch.load(drawn).to_frame().drop(columns="id")
    table = table.loc[table.index.repeat(4)].assign(bbox=[f"{n} 0 500 384" for n in range(4)] * 40)
    table.to_csv(tmp_path / "t.csv", index=False)
    arguments = ("match", tmp_path / "t.csv", "--root", drawn, "--out", tmp_path / "run")
    kill_when(lambda: any(empty_cache.rglob("*.shard")), *arguments, *NO_WEIGHTS_FLAGS)
    assert 0 < match(table, drawn, k=5)[0] <= 160 - 32


@dataclass(frozen=True)
class Halves(Job):
    name = activity = "halves"

    def __call__(self, task, _):
        return [{"value": np.full(number % 3, number / 2, np.float32)} for number in task]


def halves(cache, numbers):
    wanted = np.array(numbers)
    return [one["value"].tolist() for one in cache.get(Halves(), wanted, wanted.__getitem__)]


def test_small_shards_are_merged_and_two_runs_can_share_a_cache(tmp_path):
    one, other, fresh = (Cache(choose_backend(), tmp_path) for _ in range(3))
    for number in range(100):
        halves(other if number % 3 == 0 else one, [number])
    assert len(list(tmp_path.rglob("*.shard"))) < 40
    assert halves(fresh, range(100)) == [[n / 2] * (n % 3) for n in range(100)]
    assert fresh.computed == {"halves": 0}


def test_a_shard_that_cannot_be_opened_for_now_is_kept(tmp_path, monkeypatch):
    halves(Cache(choose_backend(), tmp_path), [1, 2])
    (shard,) = tmp_path.rglob("*.shard")
    refusal = OSError(errno.EMFILE, "Too many files")
    monkeypatch.setattr("wildmatch.storage.map_file", Mock(side_effect=refusal))
    assert halves(Cache(choose_backend(), tmp_path), [1, 2]) == [[0.5], [1, 1]]
    assert shard.exists()


def test_a_damaged_shard_is_never_believed(tmp_path):
    halves(Cache(choose_backend(), tmp_path), [1, 2])
    (path,) = tmp_path.rglob("*.shard")
    for changed in mutations(path.read_bytes(), 200):
        for shard in tmp_path.rglob("*.shard"):
            shard.unlink()
        path.write_bytes(changed)
        assert halves(Cache(choose_backend(), tmp_path), [1, 2]) == [[0.5], [1, 1]]


def test_a_key_has_every_field_and_a_files_content_but_not_its_place(tmp_path):
    @dataclass
    class Model:
        weights: Path
        sizes: object = None
        note: str = unkeyed(default="")

    for name, text in zip("abc", "112", strict=True):
        (tmp_path / name).write_text(text)
    a, b, c = (tmp_path / name for name in "abc")
    assert key_of(Model(a)) == key_of(Model(b, note="moved"))
    others = Model(a), Model(c), Model(a, [1]), Model(a, np.ones(1)), Model(a, np.ones(1, "f4"))
    assert len({key_of(one) for one in others}) == len(others)
    assert key_of(Model(a)).lasting
    assert not key_of(Model(a, lambda: 1)).lasting


def test_the_lock_changes_only_with_the_revision():
    """Otherwise a changed constant would leave the keys, and its stale results would be used."""
    digest = hashlib.sha256(keys.LOCK.read_text("utf-8").encode()).hexdigest()
    assert (keys.REVISION, digest[:16]) == (6, "333e41dfd585fd9b")


@pytest.fixture
def checkout(tmp_path):
    """A copy of the package, whose lock is up to date."""
    package = Path(shutil.copytree(keys.LOCK.parent, tmp_path / "python/wildmatch"))
    (package / keys.LOCK.name).write_text(keys.lock_text(), "utf-8")
    return package


def replace_in(package, old, new):
    (file,) = (one for one in package.rglob("*.py") if old in one.read_text("utf-8"))
    file.write_text(file.read_text("utf-8").replace(old, new), "utf-8")
    return file


def run_in(package, program, *arguments):
    # An editable install would be found before the copy.
    start = "import sys; sys.meta_path[:] = [f for f in sys.meta_path if isinstance(f, type)]\n"
    command = [sys.executable, "-c", start + program, *map(str, arguments)]
    environment = os.environ | {"PYTHONPATH": str(package.parent)}
    return json.loads(subprocess.check_output(command, env=environment))


MATCH = f"""
import json, wildmatch
result = wildmatch.match(sys.argv[1], upright=True, k=5, preset="fast", **{NO_WEIGHTS})
print(json.dumps([result.record["extracted"]["sift"], result.scores.tolist()]))
"""


def test_a_result_does_not_outlive_an_edited_constant(checkout, drawn, empty_cache):
    described, before = run_in(checkout, MATCH, drawn)
    replace_in(checkout, "_CLIP = 0.2", "_CLIP = 0.1")
    again, after = run_in(checkout, MATCH, drawn)
    assert again == described > 0
    assert after != before
    replace_in(checkout, "_CLIP = 0.1", "_CLIP = (  # As it was.\n    0.20\n)")
    assert run_in(checkout, MATCH, drawn) == [0, before]


KEYS = """
import json
from wildmatch.features.extractors import Description, Embedding, Keypoints
from wildmatch.features.focus import Focus
from wildmatch.features.views import Foreground
from wildmatch.keys import key_of
from wildmatch.models.published_matchers import GlueMatcher
from wildmatch.models.segmenters import Sam2
from wildmatch.models.sift import Sift

def bare(kind, **attributes):
    vars(one := object.__new__(kind)).update(attributes)
    return one

values = {
    "sift": Keypoints(Sift()),
    "embedding": Embedding(None),
    "aliked": Description("weights", bare(GlueMatcher, _features="aliked")),
    "sam": bare(Sam2),
    "view": Foreground(),
    "focus": bare(Focus, **dict.fromkeys(Focus.__dataclass_fields__)),
}
print(json.dumps({name: key_of(value).digest for name, value in values.items()}))
assert "torch" not in sys.modules
"""


@pytest.mark.release
def test_an_edit_changes_only_the_keys_that_can_depend_on_it(checkout):
    before = run_in(checkout, KEYS)
    for old, new, expected in [
        ("_POOLING = 1.4", "_POOLING = None", {"sift", "aliked", "focus"}),
        ("_SELU_LEAST = 1.05070099", "_SELU_LEAST = 1.05", {"aliked"}),  # Its file imports torch.
        ("    side = 512", "    side = 1024", {"sam"}),
        ("_SPARE = 768", "_SPARE = 512", {"focus"}),
        ("_MAP_SIDE = 48", "_MAP_SIDE = 128", before.keys() - {"sam"}),  # As in another file.
    ]:
        replace_in(checkout, old, new)
        after = run_in(checkout, KEYS)
        assert {name for name in before if before[name] != after[name]} == expected, old
        before = after
    (checkout / "models/keypoint_nets.py").rename(checkout / "models/nets.py")
    matchers = checkout / "models/published_matchers.py"
    matchers.write_text(matchers.read_text("utf-8").replace("keypoint_nets", "nets"), "utf-8")
    assert run_in(checkout, KEYS) == before
