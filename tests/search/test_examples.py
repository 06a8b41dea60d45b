"""The examples in docs/architecture.md."""

import re
from pathlib import Path
from unittest.mock import patch

import wildmatch
from tests.helpers import NO_WEIGHTS
from wildmatch.models.resolving import DESCRIPTORS
from wildmatch.search.presets import PRESETS


def test_a_new_preset_stage_and_descriptor(drawn, monkeypatch):
    monkeypatch.setattr("wildmatch.search.stages.base._NOISE", 1e9)  # No answer is then clear.
    page = (Path(__file__).parents[2] / "docs/architecture.md").read_text("utf-8")
    examples = re.findall(r"```python\n# example\n(.*?)```", page, re.DOTALL)
    photos = wildmatch.load(wildmatch.load(drawn).to_frame()[:15], root=drawn)
    with patch.dict(PRESETS), patch.dict(DESCRIPTORS):
        exec("\n".join(examples), {"__name__": __name__})
        for preset, stage in (("aligned", "alignment"), ("colourful", "colour")):
            result = wildmatch.match(photos, preset=preset, **NO_WEIGHTS)
            assert result.record["settings"]["preset"] == preset
            assert all(result.ranking.branches[name].any() for name in (stage, "orb"))
            assert result.metrics["top1"] == 1
