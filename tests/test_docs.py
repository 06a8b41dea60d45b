"""The commands, examples, flags and links that the manual shows."""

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
ONLY_PARSED = re.compile(r"^open|download|sweep|animalclef|mask|heatmap|umap|arcface|glue")
QUICK = {"backbone": NO_WEIGHTS_FLAGS, "steps": ["--steps=2"], "detector": ["--detector=motion"]}


def code_in(page, language):
    return "".join(re.findall(rf"```{language}\n(.*?)```", page.read_text("utf-8"), re.DOTALL))


def commands_in(page):
    lines = re.findall(r"(?m)^wildmatch (.*)", code_in(page, "sh"))
    return [shlex.split(line, comments=True) for line in lines]


def flags_of(command):
    flags = {flag for option in command.params for flag in (*option.opts, *option.secondary_opts)}
    return flags.union(*map(flags_of, getattr(command, "commands", {}).values()))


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


@pytest.mark.parametrize("name", ["experiments", "python"])
def test_python_examples(users_files, name):
    code = code_in(ROOT / f"docs/{name}.md", "python")
    assert code
    exec(code, {"__name__": "manual"})


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.stem)
def test_links_lead_somewhere(page):
    for name, anchor in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", page.read_text("utf-8")):
        target = page.parent / name if name else page
        assert target.exists()
        if anchor:
            prose = re.sub(r"(?s)```.*?```", "", target.read_text("utf-8"))
            headings = re.findall(r"(?m)^#+ (.*)", prose.lower())
            assert anchor in [re.sub(r"[^\w -]", "", h).replace(" ", "-") for h in headings]


def test_the_readme_links_to_every_page():
    readme = (ROOT / "README.md").read_text("utf-8")
    assert [p.name for p in ROOT.glob("docs/*.md") if f"](docs/{p.name})" not in readme] == []


def test_every_flag_that_the_manual_shows_exists():
    # The other two pages may name the flags of other programs, and flags that were removed.
    manual = [page for page in PAGES if page.stem not in ("architecture", "CHANGELOG")]
    text = "".join(page.read_text("utf-8") for page in manual)
    shown = set(re.findall(r"--[a-z][a-z-]*", re.sub(r"`python benchmarks/.*?`", "", text)))
    of_installers = {"--python", "--torch-backend", "--upgrade", "--install"}
    assert shown - flags_of(get_command(app)) - {"--help"} - of_installers == set()


def test_every_command_and_public_name_is_documented():
    text = "".join(page.read_text("utf-8") for page in PAGES)
    names = [*get_command(app).commands, *wildmatch.__all__, *wildmatch.ops.__all__]
    assert [name for name in names if not re.search(rf"[`.]{name}\b", text)] == []
