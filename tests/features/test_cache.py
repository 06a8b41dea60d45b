import shutil

import numpy as np

import wildmatch
from tests.helpers import NO_WEIGHTS, NO_WEIGHTS_FLAGS, kill_when
from wildmatch.features.cache import Store, concatenated


def match(table, root, **options):
    result = wildmatch.match(wildmatch.load(table, root=root), **NO_WEIGHTS | options)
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


def test_small_shards_are_merged_and_two_runs_can_share_a_store(empty_cache):
    keys = [bytes([n]) * 16 for n in range(100)]
    one, other = Store("test", {}, keys), Store("test", {}, keys)
    for n, key in enumerate(keys):
        for store in (one, other) if n % 3 == 0 else (one,):
            store.add([key], {"value": np.array([n])})
    assert len(list(empty_cache.rglob("*.shard"))) < 40
    fresh = Store("test", {}, keys)
    shards, places = fresh.lookup(keys)
    assert not fresh.missing
    assert concatenated(shards)["value"][places].tolist() == list(range(100))
