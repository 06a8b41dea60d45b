"""The commands that messages suggest, written so that they can be pasted into the user's shell."""

import json
import re
import shlex
import sys
from pathlib import Path


def quoted(argument: object) -> str:
    """Windows' Command Prompt knows only double quotes. PowerShell expands some signs in those."""
    text = str(argument)
    if sys.platform != "win32":
        return shlex.quote(text)
    if re.fullmatch(r"[\w\\/:.+=-]+", text):
        return text
    if not re.search('[$`"\u201c-\u201e]', text):
        return f'"{text}"'
    return "'" + re.sub("['\u2018-\u201b]", r"\g<0>\g<0>", text) + "'"


def command_for_extra(extra: str) -> str:
    """It names where wildmatch came from, because the name on PyPI is another project's."""
    receipt = Path(sys.prefix, "uv-receipt.toml")
    if not receipt.is_file():
        return f"pip install {quoted(f'wildmatch[{extra}] @ {_origin()}')}"
    import tomllib

    # uv makes a tool's environment anew, so the extras that it has must be named again.
    installed = tomllib.loads(receipt.read_text("utf-8"))["tool"]["requirements"][0]
    extras = ",".join(sorted({extra, *installed.get("extras", ())}))
    return f"uv tool install --torch-backend auto {quoted(f'wildmatch[{extras}] @ {_origin()}')}"


def _origin() -> str:
    """As the installer recorded it (PEP 610), or else the checkout that this file is in."""
    from importlib.metadata import distributions

    for installed in distributions(name="wildmatch"):
        if recorded := installed.read_text("direct_url.json"):
            origin = json.loads(recorded)
            if source := origin.get("vcs_info"):
                return f"{source['vcs']}+{origin['url']}@{source['commit_id']}"
            return origin["url"]
    return Path(__file__).parents[2].as_uri()
