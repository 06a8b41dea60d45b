"""The commands that the docs show."""

import re
import shlex
import shutil
from pathlib import Path

import pandas as pd
import pytest
from typer.main import get_command

import wildmatch
from tests.detection.scenes import walk, written
from tests.helpers import NO_WEIGHTS_FLAGS, read_csv
from wildmatch.cli.app import app

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", ROOT / "CHANGELOG.md", *sorted(ROOT.glob("docs/*.md"))]
# These need the network, a cluster or large weights, or never end.
# Their like runs in the tests of each.
ONLY_PARSED = re.compile(
    r"^open|finetune DATA|--tuned models|--answers|--max-speed|--learn|"
    r"download|sweep|wildlifereid|czechlynx|mask|heatmap|umap|arcface|glue|scheduler"
)
QUICK = {"backbone": NO_WEIGHTS_FLAGS, "steps": ["--steps=2"], "detector": ["--detector=motion"]}


def commands_in(page):
    blocks = "".join(re.findall(r"```sh\n(.*?)```", page.read_text("utf-8"), re.DOTALL))
    return [shlex.split(line, comments=True) for line in re.findall(r"(?m)^wildmatch (.*)", blocks)]


@pytest.fixture
def users_files(run, drawn):
    shutil.copytree(drawn, "DATA")
    shutil.copytree(drawn, "known", ignore=shutil.ignore_patterns("[45].jpg", "*.csv"))
    shutil.copytree(drawn, "season", ignore=shutil.ignore_patterns("[123].jpg", "*.csv"))
    shutil.copytree("season/cat-01", "new")
    shutil.copy("new/4.jpg", "new/a.jpg")
    shutil.copy("known/cat-01/1.jpg", "known/b.jpg")
    table = read_csv(drawn / "metadata.csv")
    known = table[table["split"] != "query"]
    known.assign(path="known/" + known["path"]).drop(columns="split").to_excel(
        "catalogue.xlsx", index=False
    )
    season = table[table["split"] == "query"]
    dates = pd.to_datetime(season["date"]) + pd.Timedelta(days=100, hours=22)
    season[["path"]].assign(date=dates).to_csv("season/metadata.csv", index=False)
    written(Path("cards"), walk(0, 1))
    Path("decisions.csv").write_text("query,decision\ncat-01/4.jpg,accept\n")


@pytest.mark.parametrize("page", list(filter(commands_in, PAGES)), ids=lambda page: page.stem)
def test_commands(run, users_files, page):
    for words in commands_in(page):
        command, rest = get_command(app), list(words)
        while hasattr(command, "commands"):
            command = command.commands[rest.pop(0) if rest[0] in command.commands else "auto"]
        options = command.make_context("wildmatch", rest).params
        if not ONLY_PARSED.search(" ".join(words)):
            quick = [flag for name, flags in QUICK.items() if name in options for flag in flags]
            assert run(*words, *quick).out


def test_links_lead_somewhere():
    for page in PAGES:
        for name, anchor in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", page.read_text("utf-8")):
            target = page.parent / name if name else page
            assert target.exists(), page
            if anchor:
                headings = re.findall(r"(?m)^#+ (.*)", target.read_text("utf-8").lower())
                assert anchor in [re.sub(r"[^\w -]", "", h).replace(" ", "-") for h in headings], (
                    page
                )


def test_every_command_and_public_name_is_documented():
    text = "".join(page.read_text("utf-8") for page in PAGES)
    names = [*get_command(app).commands, *wildmatch.__all__, *wildmatch.ops.__all__]
    assert [name for name in names if not re.search(rf"[`.]{name}\b", text)] == []
