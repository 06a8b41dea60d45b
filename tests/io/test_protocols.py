from contextlib import suppress

import pandas as pd
import pytest
from hypothesis import assume, given
from hypothesis import strategies as st

import wildmatch
from wildmatch import InputError
from wildmatch.datasets.protocols import closed_split, open_split, time_split, unseen_split
from wildmatch.datasets.published import find_dataset, statistics


def photos(**columns):
    frame = pd.DataFrame(columns)
    return wildmatch.load(frame.assign(path=[f"none/{row}.jpg" for row in frame.index]))


def parts(split):
    """Per input row: g for gallery, q for query, - for left out."""
    letters = split.photos.table["split"].map({"database": "g", "query": "q"})
    count = len(letters) + sum(map(len, split.left_out.values()))
    return "".join(letters.get(row, "-") for row in range(count))


@pytest.mark.parametrize("spelling", ["plain", "prefixed", "in a collection"])
@pytest.mark.parametrize(
    ("name", "table"),
    [
        ("nyala", "nyala/metadata.csv"),
        ("hyena", "tables/HyenaID2022.csv"),
        ("leopard", "tables/LeopardID2022.csv"),
    ],
)
def test_closed_split_is_the_published_one(real_data, name, table, spelling):
    dataset, published = find_dataset(name), wildmatch.load(real_data / table)
    frame = pd.read_csv(real_data / table, dtype=str)[["path", "identity"]]
    if spelling != "plain":
        frame["identity"] = f"{dataset.subset}_" + frame["identity"]
    if spelling == "in a collection":
        other = pd.DataFrame({"path": list("abc"), "identity": "A_1", "dataset": "A"})
        frame = pd.concat([other, frame.assign(dataset=dataset.subset)])
    found = closed_split(wildmatch.load(frame)).photos.table.query("identity != 'A_1'")
    expected = published.table.query("identity != ''")
    assert (
        found[["path", "split"]].to_numpy().tolist()
        == expected[["path", "split"]].to_numpy().tolist()
    )
    assert statistics(published)._asdict() == pytest.approx(dataset.published, abs=0.005)


@pytest.mark.parametrize(("count", "queries"), [(2, 1), (3, 1), (7, 1), (8, 2), (13, 3)])
def test_closed_split_sizes(count, queries):
    assert parts(closed_split(photos(identity=["a"] * count + ["b"]))).count("q") == queries


def test_time_split():
    days = ["2020-01-02 08:00", "2020-01-01", "2020-01-02 17:00", "2020-01-05", "", "2020-01-09"]
    assert parts(time_split(photos(identity=[*"aaabb", ""], date=days))) == "qgqg--"


def test_unseen_split_takes_the_earliest_encounter_of_individuals_not_trained_on():
    split = unseen_split(
        photos(
            identity=list("aabbbbc"),
            encounter=list("1234456"),
            date=[f"2020-01-0{day}" for day in (1, 2, 5, 6, 3, 3, 1)],
            split=["train", "test", "train", "test", "test", "test", "train"],
            **{"split-time_open": ["train"] + ["test"] * 6},
        )
    )
    assert parts(split) == "--qggq-"
    assert list(split.left_out["individual with one encounter"]["identity"]) == ["c"]


def test_unseen_split_without_encounters_or_dates(caplog):
    days = ["2020-01-02", "2020-01-01 09:00", "2020-01-01 18:00"]
    assert parts(unseen_split(photos(identity=list("aaa"), date=days))) == "qgg"
    assert not caplog.text
    assert parts(unseen_split(photos(identity=list("aa"), encounter=["e10", "e9"]))) == "qg"
    assert "natural order" in caplog.text
    with pytest.raises(InputError, match="never made at random"):
        unseen_split(photos(identity=list("aa")))


def test_unseen_split_never_guesses_between_split_columns():
    base = {"identity": list("aabb"), "encounter": list("1234")}
    closed, first, second = (
        ["train" if letter == "g" else "test" for letter in letters]
        for letters in ("gqgq", "qqgg", "ggqq")
    )
    assert parts(unseen_split(photos(**base, split=closed, split_b=second))) == "--gq"
    with pytest.raises(InputError, match="--split-column none"):
        unseen_split(photos(**base, split=closed))
    with pytest.raises(InputError, match="split_a and split_b"):
        unseen_split(photos(**base, split_a=first, split_b=second))


sightings = st.lists(
    st.tuples(st.integers(0, 4), st.integers(0, 3), st.integers(1, 9)), min_size=8, max_size=40
)


@given(sightings)
def test_unseen_split_cuts_no_encounter_and_no_query_comes_first(rows):
    table = photos(
        identity=[f"i{animal}" for animal, _, _ in rows],
        encounter=[f"{animal}-{visit}" for animal, visit, _ in rows],
        date=[f"2020-01-0{day}" for _, _, day in rows],
    )
    assume(table.table.groupby("identity")["encounter"].nunique().max() > 1)
    table = unseen_split(table).photos.table
    assert (table.groupby("encounter")["split"].nunique() == 1).all()
    for _, own in table.groupby("identity"):
        gallery, queries = own[own["split"] == "database"], own[own["split"] == "query"]
        assert gallery["encounter"].nunique() == 1
        assert gallery["date"].min() <= queries["date"].min()


@given(st.lists(st.tuples(st.integers(0, 11), st.integers(0, 40)), min_size=30, max_size=60))
def test_open_split_cuts_no_encounter_even_of_several_animals(rows):
    table = photos(identity=[f"i{a}" for a, _ in rows], encounter=[f"e{e}" for _, e in rows])
    animals_met = table.table.groupby("encounter")["identity"].nunique()
    assume(animals_met.max() <= table.table["identity"].nunique() / 2)
    split = None
    with suppress(InputError):
        split = open_split(table).photos.table
    assume(split is not None)
    assert (split.groupby("encounter")["split"].nunique() == 1).all()
    assert set(split["identity"]) > set(split[split["split"] == "database"]["identity"])


def test_open_split_holds_out_a_share_of_each_species_whatever_the_order_of_rows():
    table = photos(
        identity=[f"i{row // 3}" for row in range(45)],
        encounter=["1", "2", "3"] * 15,
        species=["lynx"] * 36 + ["newt"] * 9,
    )
    split = open_split(table).photos.table
    queries = (split["split"] == "query").groupby([split["species"], split["identity"]]).sum()
    assert sorted(queries["lynx"]) == [1] * 8 + [3] * 4
    assert sorted(queries["newt"]) == [1, 1, 3]
    backwards = open_split(wildmatch.load(table.table[::-1])).photos.table
    assert list(backwards["split"])[::-1] == list(split["split"])
    assert parts(open_split(table, seed=1)) != parts(open_split(table))
