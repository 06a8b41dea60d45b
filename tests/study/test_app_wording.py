"""Someone who has only the app is never told to type a flag, or sent into the study's folder."""

import ast
import re
from pathlib import Path

import pytest

import wildmatch
from wildmatch.ui.app.wording import in_app_words

PACKAGE = Path(wildmatch.__file__).parent
TYPED = re.compile(r"(?<![\w-])--[a-z]|`wildmatch ")


def texts_in(node):
    if isinstance(node, ast.JoinedStr):
        yield "".join(one.value if isinstance(one, ast.Constant) else "X" for one in node.values)
    elif isinstance(node, ast.Constant) and isinstance(node.value, str):
        yield node.value
    elif not (isinstance(node, ast.Expr) and isinstance(node.value, ast.Constant)):
        for child in ast.iter_child_nodes(node):
            yield from texts_in(child)


@pytest.mark.parametrize("is_reading", [True, False])
def test_no_message_of_the_library_keeps_a_flag(is_reading):
    folders = "io", "detection", "search", "population", "study", "exports"
    files = [file for name in folders for file in (PACKAGE / name).rglob("*.py")]
    texts = (text for file in files for text in texts_in(ast.parse(file.read_text("utf-8"))))
    messages = [text for text in texts if TYPED.search(text) and text.endswith(".")]
    assert len(messages) > 100
    shown = (in_app_words(text, None, is_reading) for text in messages)
    assert [text for text in shown if TYPED.search(text) or "wildmatch add" in text] == []


@pytest.mark.parametrize(
    ("message", "shown"),
    [
        (
            "There are several species: a, b. Histories are of one, so add --where species=NAME.",
            "There are several species: a, b. Histories are of one. Choose one “Species”.",
        ),
        (
            "No station. Add --location, with an ID.",
            "No station. Fill in “Location”.",
        ),
        ("{study}, row 3: a--b.jpg has no `date`.", "a--b.jpg has no “date”."),
        ("{database} is locked.", "The study is locked."),
        ("{study}-cards has no photos.", "{study}-cards has no photos."),
    ],
)
def test_the_cause_stays_and_the_cure_is_the_apps(message, shown, tmp_path):
    paths = {"study": tmp_path / "lynx", "database": tmp_path / "lynx" / "study.sqlite"}
    assert in_app_words(message.format(**paths), paths["study"]) == shown.format(**paths)
