import os
import socket
import time
from contextlib import ExitStack

import numpy as np
import pandas as pd
import psutil
import pytest
import torch
from distributed import Client, LocalCluster

import wildmatch
from tests.helpers import NO_WEIGHTS, NO_WEIGHTS_FLAGS, read_csv
from wildmatch import InputError, distributed
from wildmatch import distributed as schedulers
from wildmatch.keys import all_edits
from wildmatch.ops.backends import choose_backend

FAST = {"preset": "fast", **NO_WEIGHTS}


@pytest.fixture(scope="module")
def client():
    options = {"host": "127.0.0.1", "dashboard_address": "127.0.0.1:0", "threads_per_worker": 1}
    with LocalCluster(n_workers=2, **options) as workers, Client(workers) as connected:
        yield connected


@pytest.fixture
def nothing_is_done_here(monkeypatch):
    """Call it once the single machine has given its answer."""

    def refuse(_, tasks, *__):
        assert not list(tasks), "this was the workers' to do"
        yield from ()

    def start(cache):
        monkeypatch.setenv("WILDMATCH_CACHE", str(cache))
        monkeypatch.setattr(distributed, "_here", refuse)

    return start


def test_the_answers_are_the_single_machines(client, drawn, tmp_path, nothing_is_done_here):
    def answers(**scheduler):
        matches = wildmatch.match(drawn, **FAST, **scheduler)
        swept = wildmatch.sweep(drawn, k=[3, 10], **FAST, **scheduler).drop(columns="seconds")
        return matches.to_frame(), swept, wildmatch.identify(drawn, **FAST, **scheduler).to_frame()

    expected = answers()
    nothing_is_done_here(tmp_path)
    for found, alone in zip(answers(scheduler=client), expected, strict=True):
        pd.testing.assert_frame_equal(found, alone, check_exact=True)


@pytest.mark.release
def test_a_matcher_runs_on_the_workers(
    client, drawn, matcher_weights, tmp_path, nothing_is_done_here, caplog
):
    table = wildmatch.load(drawn).to_frame().groupby("split").head(2)
    options = {"preset": "wildmatch", "k": 2, **NO_WEIGHTS}
    photos = wildmatch.load(table, root=drawn)
    expected = wildmatch.match(photos, **options).scores
    nothing_is_done_here(tmp_path)
    np.testing.assert_allclose(
        wildmatch.match(photos, scheduler=client, **options).scores, expected, 1e-4
    )
    assert expected.any()
    assert "done here" not in caplog.text


def test_a_killed_worker_loses_nothing_and_finished_shards_are_not_redone(client, tmp_path):
    def work(shard, _):
        with (tmp_path / "started").open("a") as log:
            print(shard, file=log)
        time.sleep(0.2)
        if shard == 5 and not (tmp_path / "killed").exists():
            (tmp_path / "killed").touch()
            os._exit(1)
        return shard**2

    with distributed.spreading(client, "cpu", None):
        assert dict(distributed.map(work, 8, int, choose_backend())) == {n: n**2 for n in range(8)}
    assert sorted(map(int, (tmp_path / "started").read_text().split())) == sorted([*range(8), 5])


def test_what_a_worker_cannot_do_is_done_here(client, drawn, caplog):
    here = os.getpid()

    class OnlyHere(wildmatch.Matcher):
        def score(self, query, candidates):
            assert os.getpid() == here
            return [-abs(query["pixels"].mean() - one["pixels"].mean()) for one in candidates]

    run = lambda **more: wildmatch.match(drawn, matcher=OnlyHere(), k=2, **NO_WEIGHTS, **more)  # noqa: E731
    assert np.array_equal(run(scheduler=client).scores, run().scores)
    assert caplog.text.count("is done here") == 1


def test_workers_that_lack_an_edited_constant_do_no_work(
    client, drawn, empty_cache, monkeypatch, caplog
):
    monkeypatch.setattr("wildmatch.cache.all_edits", lambda: [*all_edits(), "_CLIP = 0.1"])
    wildmatch.match(drawn, scheduler=client, k=2, **FAST)
    assert "differs in `_CLIP = 0.1`" in caplog.text


def test_workers_must_share_the_cache(client, empty_cache):
    with (
        distributed.spreading(client, "cpu", None),
        pytest.raises(InputError, match="WILDMATCH_CACHE"),
    ):
        empty_cache.rename(empty_cache.with_name("elsewhere"))
        list(distributed.map(lambda shard, _: shard, 1, int, choose_backend()))


def test_local_workers_skip_a_broken_photo_as_one_machine_does(run, drawn, tmp_path, empty_cache):
    table = wildmatch.load(drawn).to_frame()
    (tmp_path / "broken.jpg").write_text("no photo")
    table.loc[0, "path"] = str(tmp_path / "broken.jpg")
    table.to_csv("t.csv", index=False)
    flags = "t.csv", "--root", drawn, "--preset", "fast", "--threads", 2, *NO_WEIGHTS_FLAGS
    run("match", *flags, "--scheduler", "local", "--out", "spread")
    run("match", *flags, "--out", "alone")
    for name in ("matches.csv", "skipped.csv"):
        assert len(read_csv(f"spread/{name}"))
        assert read_csv(f"spread/{name}").equals(read_csv(f"alone/{name}"))


@pytest.mark.skipif(schedulers.has_gpu_driver(), reason="Dask would ask the driver for these GPUs")
def test_local_workers_start_on_a_gpu_each_even_without_our_cuda_kernels(monkeypatch):
    monkeypatch.setattr(schedulers, "why_no_gpu", lambda: "built without it")
    monkeypatch.setattr(schedulers, "has_gpu_driver", lambda: True)
    monkeypatch.setattr(torch.cuda, "device_count", lambda: 2)
    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", "3,5")
    with ExitStack() as stack:
        workers = schedulers.connect("local", 1, stack).run(os.getpid).values()
        at_start = [psutil.Process(pid).environ()["CUDA_VISIBLE_DEVICES"] for pid in workers]
    assert sorted(at_start) == ["3", "5"]
    assert os.environ["CUDA_VISIBLE_DEVICES"] == "3,5"


def test_an_unreachable_scheduler(run, drawn, monkeypatch):
    monkeypatch.setattr(schedulers, "_SECONDS_TO_CONNECT", 0.5)
    with socket.socket() as silent:
        silent.bind(("127.0.0.1", 0))
        for address in (f"tcp://127.0.0.1:{silent.getsockname()[1]}", "what://ever"):
            assert "No Dask scheduler" in run("match", drawn, "--scheduler", address, status=2).err
