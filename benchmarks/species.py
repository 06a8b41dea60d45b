"""Top-1 on every species, and whether a change gains or loses.

    python benchmarks/species.py run before
    python benchmarks/species.py run after preset=fast upright=true
    python benchmarks/species.py compare before after

Choose with `run`, which splits each gallery. Keep `run --queries` for the final table. The photos
are in $WILDMATCH_TEST_DATA. Only the public API is used, so any commit on the path can be run.

A set is a species, with any of +turned, +warped and +dim, which change its queries, and +single,
which leaves one gallery photo of each individual. Times are CPU seconds.
"""

import argparse
import json
import os
import time
from contextlib import suppress
from itertools import product
from pathlib import Path

import cv2
import numpy as np
import pandas as pd
from PIL import Image

import wildmatch

SPECIES = "zoo-tiger", "turtle", "nyala", "newt", "cattle", "zebra"
SETS = *SPECIES, "newt+single", "zoo-tiger+turned", "zebra+warped", "zebra+dim", "nyala+dim"
GREY = 110, 110, 110


def turned(pixels, random):
    """By any angle, in a frame that is widened to hold it."""
    picture = Image.fromarray(pixels)
    return np.array(picture.rotate(random.uniform(0, 360), Image.BICUBIC, True, fillcolor=GREY))


def warped(pixels, random):
    """Turned by any angle, scaled by 0.6 to 1 within its frame, and squeezed by up to a third."""
    height, width = pixels.shape[:2]
    scales = random.uniform(0.6, 1) * random.permutation([1, random.uniform(2 / 3, 1)])
    linear = cv2.getRotationMatrix2D((0, 0), random.uniform(0, 360), 1)[:, :2] * scales
    centre = np.array([width, height]) / 2
    warp = np.column_stack([linear, centre - linear @ centre])
    return cv2.warpAffine(pixels, warp, (width, height), borderValue=GREY)


def dim(pixels, random):
    """Small, blurred, dark and dappled, as from a camera trap."""
    scale = random.uniform(200, 512) / max(pixels.shape)
    small = cv2.resize(pixels, None, fx=scale, fy=scale, interpolation=cv2.INTER_AREA)
    small = cv2.GaussianBlur(small.astype(np.float32), (0, 0), random.uniform(0.3, 1.2))
    leaves = random.standard_normal((14, 14), np.float32)
    leaves = cv2.resize(leaves, small.shape[1::-1], interpolation=cv2.INTER_CUBIC)[..., None]
    shade = random.uniform(0.2, 1)
    light = random.uniform(0.3, 1) * (shade + (1 - shade) / (1 + np.exp(1.5 - 5 * leaves)))
    return (small * light + random.normal(0, 1.5, leaves.shape)).clip(0, 255).astype(np.uint8)


CHANGES = {"turned": turned, "warped": warped, "dim": dim}


def within_gallery(table, root):
    """Each individual's last sighting becomes the queries, less its near-duplicates."""
    table = table[table["split"] == "database"]
    columns = (table[n] for n in ("date", "encounter", "path") if n in table and table[n].all())
    when = next(one for one in columns if one.groupby(table["identity"]).nunique().max() > 1)
    by_individual = when.groupby(table["identity"])
    is_last = when == by_individual.transform("max")
    is_query = (is_last & (by_individual.transform("nunique") > 1)).to_numpy()
    greys = (cv2.imread(str(root / path), cv2.IMREAD_GRAYSCALE) for path in table["path"])
    alike = np.corrcoef(
        [cv2.resize(g, (32, 32), None, 0, 0, cv2.INTER_AREA).ravel() for g in greys]
    )
    who = table["identity"].to_numpy()
    is_copy = is_query & ((alike > 0.9) & (who[:, None] == who) & ~is_query).any(axis=1)
    return table.assign(split=np.where(is_query, "query", "database"))[~is_copy]


def photos_of(name, on_queries, folder):
    species, *changes = name.split("+")
    root = Path(os.environ["WILDMATCH_TEST_DATA"], species)
    table = wildmatch.load(root).to_frame()
    table = table if on_queries else within_gallery(table, root)
    if "single" in changes:
        changes.remove("single")
        table = table[(table["split"] == "query") | ~table.duplicated(["split", "identity"])]
    for change, row in product(changes, table.index[table["split"] == "query"]):
        pixels = cv2.imread(str(root / table.loc[row, "path"]))
        (copy := folder.absolute() / name / f"{row}.jpg").parent.mkdir(exist_ok=True)
        pixels = CHANGES[change](pixels, np.random.default_rng(row))
        cv2.imwrite(str(copy), pixels, [cv2.IMWRITE_JPEG_QUALITY, 90])
        table.loc[row, "path"] = str(copy)
    return wildmatch.load(table, root=root)


def run(folder, options, sets, queries):
    folder.mkdir(parents=True, exist_ok=True)
    options = dict(option.split("=", 1) for option in options)
    for name, text in options.items():
        with suppress(ValueError):
            options[name] = json.loads(text)
    for name in sets:
        photos, started = photos_of(name, queries, folder), time.process_time()
        result = wildmatch.match(photos, **options)
        seconds, who = time.process_time() - started, result.queries["identity"].to_numpy()
        found = np.append(result.gallery["identity"], "")[result.candidates] == who[:, None]
        outcomes = {"query": [Path(path).name for path in result.queries["path"]], "identity": who}
        outcomes |= {"top1": found[:, 0], "top20": found[:, :20].any(1), "recall": found.any(1)}
        table = pd.DataFrame(outcomes).assign(seconds=seconds)
        table.to_csv(folder / f"{name}.csv", index=False)
        shares = ", ".join(f"{n} {100 * table[n].mean():.1f}" for n in ("top20", "recall"))
        stages = result.record["fit"]["weights"] or "no later stages"
        top1 = with_interval(table["top1"], who)
        print(f"{name}: top1 {top1}, {shares}, {seconds:.0f} s, {stages}", flush=True)


def compare(before, after):
    for file in sorted(one for one in after.glob("*.csv") if (before / one.name).exists()):
        old, new = (pd.read_csv(folder / file.name) for folder in (before, after))
        if not old["query"].equals(new["query"]):
            raise SystemExit(f"The two runs of {file.stem} have different queries.")
        gain = with_interval(1 * new["top1"] - old["top1"], new["identity"])
        print(
            f"{file.stem}: {100 * old['top1'].mean():.1f} to {100 * new['top1'].mean():.1f}, "
            f"a gain of {gain}; {old['seconds'][0]:.0f} s to {new['seconds'][0]:.0f} s"
        )


def with_interval(values, individuals):
    """The mean in percent, and its central 95% over resamplings of the individuals."""
    sums, sizes = values.groupby(individuals).agg(["sum", "size"]).to_numpy().T
    draws = np.random.default_rng(0).integers(len(sums), size=(2000, len(sums)))
    low, high = 100 * np.quantile(sums[draws].sum(1) / sizes[draws].sum(1), [0.025, 0.975])
    return f"{100 * values.mean():.1f} ({low:.1f} to {high:.1f})"


if __name__ == "__main__":
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawTextHelpFormatter
    )
    commands = parser.add_subparsers(required=True)
    running, comparing = commands.add_parser("run"), commands.add_parser("compare")
    running.add_argument("folder", type=Path)
    running.add_argument("options", nargs="*", help="Of wildmatch.match, as name=value.")
    running.add_argument("--sets", nargs="+", default=SETS, help="See above.")
    running.add_argument("--queries", action="store_true")
    running.set_defaults(command=run)
    comparing.add_argument("before", type=Path)
    comparing.add_argument("after", type=Path)
    comparing.set_defaults(command=compare)
    arguments = vars(parser.parse_args())
    arguments.pop("command")(**arguments)
