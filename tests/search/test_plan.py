import json
from dataclasses import fields

import numpy as np
import pytest
from typer.main import get_command

import wildmatch
from tests.helpers import NO_WEIGHTS, NO_WEIGHTS_FLAGS
from wildmatch.cli.app import app
from wildmatch.options import Options, Plan
from wildmatch.search import planning
from wildmatch.search.planning import choose_plan, read_options
from wildmatch.study.open_run import study_of

ON_A_PROCESSOR = ("part", "coarse", "alignment")


def stored(**options):
    return json.loads(json.dumps(choose_plan(Options(**NO_WEIGHTS | options)).to_json()))


def test_auto_is_not_taken_for_accurate():
    assert choose_plan(read_options({"plan": stored(device="cpu")})).stages == ON_A_PROCESSOR
    assert stored(preset="accurate")["stages"] == [*ON_A_PROCESSOR, "matcher"]


def test_a_plan_stays_the_same_on_another_machine(monkeypatch):
    plan = stored(device="cpu")
    monkeypatch.setattr(planning, "has_gpu", lambda _: True)
    assert choose_plan(Options(**NO_WEIGHTS)).stages == (*ON_A_PROCESSOR, "matcher")
    same = {"threads": 1, "k": 7, "preset": "auto", "backbone": "vlad"}
    again = choose_plan(read_options({"plan": plan, **same}))
    assert (again.stages, again.k, again.needs_gain) == (ON_A_PROCESSOR, 7, True)


def test_another_option_for_scoring_makes_a_new_plan_and_keeps_the_rest():
    changed = read_options({"plan": stored(seed=3), "preset": "fast"})
    assert not isinstance(changed, Plan)
    assert (changed.preset, changed.seed, changed.backbone) == ("fast", 3, "vlad")


def test_a_plan_asks_again_for_what_it_cannot_store():
    plan = stored(backbone=lambda pictures: np.ones((len(pictures), 2)))
    with pytest.raises(wildmatch.InputError, match="Give it as `backbone`"):
        read_options({"plan": plan})


def test_a_run_is_replayed_from_its_plan(drawn, tmp_path):
    asked = {"k": 9, "seed": 4, "calibration": "logistic", "upright": True, **NO_WEIGHTS}
    wildmatch.match(drawn, **asked).save(tmp_path)
    first = wildmatch.evaluate(tmp_path)
    again = wildmatch.match(drawn, plan=first.record["plan"])
    np.testing.assert_array_equal(again.probabilities, first.probabilities)
    assert again.record["plan"] == first.record["plan"]
    assert first.record["plan"]["fit"]["calibration"]["knots"]


def test_the_study_of_a_run_matches_by_the_runs_plan(run, drawn, tmp_path):
    asked = "--false-match-rate", "0.2", "--seed", "4", "--k", "9", "--device", "cpu"
    run("identify", drawn, "--out", "r", *asked, *NO_WEIGHTS_FLAGS)
    study = study_of(tmp_path / "r")
    (matching,) = (study.folder / "matching").iterdir()
    ran, again = (wildmatch.evaluate(folder).record["plan"] for folder in ("r", matching))
    assert again | {"fit": None} == ran | {"fit": None}  # It sees the pictures that it keeps.


def test_every_option_is_a_flag_with_the_same_default():
    commands = get_command(app).commands
    flags = {one.name: one for name in ("match", "identify") for one in commands[name].params}
    assert {one.name: flags[one.name].default for one in fields(Options)} == vars(Options())


def test_every_command_finds_its_defaults(run):
    for name, command in get_command(app).commands.items():
        for inner in getattr(command, "commands", [None]):
            assert "Usage" in run(*filter(None, [name, inner]), "--help").out


@pytest.mark.parametrize(
    ("command", "shown"), [("check", "100"), ("export", "7d"), ("finetune descriptor", "15")]
)
def test_a_commands_own_defaults_are_those_of_its_function(run, command, shown):
    assert f"[default: {shown}]" in run(*command.split(), "--help").out
