"""Random decisions in copies that part and merge, against a plain model of what each must hold."""

import random
from pathlib import Path
from typing import NamedTuple

import pandas as pd
import pytest

import wildmatch
from wildmatch import InputError
from wildmatch.study.corrections import Corrections
from wildmatch.study.from_runs import batch_by_place
from wildmatch.study.intake.enter_batch import enter
from wildmatch.study.merge_copies import merge_copy
from wildmatch.study.store.log import INDIVIDUAL
from wildmatch.study.store.records import Records

PHOTOS = range(1, 13)


class Step(NamedTuple):
    uid: str
    knew: frozenset  # The steps that its copy had.
    kind: str
    what: tuple


def expected(steps):
    """By photo: its animal, "unusable", or None. And each animal's lines of notes."""
    undone = set()
    for step in reversed(steps):
        undone |= set(step.what) if step.kind == "undo" and step.uid not in undone else set()
    said, parent, merged_by, heir, notes = {photo: [] for photo in PHOTOS}, {}, {}, {}, {}

    def root(one):
        return root(parent[one]) if one in parent else one

    for step in (step for step in steps if step.uid not in undone):
        if step.kind == "give":
            photos, verdict, emptied = step.what
            for photo in photos:
                said[photo] = [*(one for one in said[photo] if one.uid not in step.knew), step]
            heir.pop(root(verdict), None)
            heir |= {one: root(verdict) for one in emptied if one not in (*parent, root(verdict))}
        elif step.kind == "merge":
            for old, new in step.what:
                if root(old) != root(new) and merged_by.get(old, step.uid) in {
                    *step.knew,
                    step.uid,
                }:
                    heir.pop(root(old), None), heir.pop(root(new), None)
                    merged_by[old], parent[root(old)] = step.uid, root(new)
        elif step.kind == "note":
            notes[step.what[1]] = step.what[0]
    views = {photo: {root(one.what[1]) for one in own} for photo, own in said.items()}
    animals = {photo: view.pop() if len(view) == 1 else None for photo, view in views.items()}

    def holder(one):
        return holder(heir[one]) if one in heir and one not in animals.values() else one

    def bearer(one):
        return one if (following := holder(root(one))) == one else bearer(following)

    return animals, {line: bearer(one) for line, one in notes.items()}


class Copy:
    def __init__(self, who, other=None):
        self.book, self.steps = Corrections.in_memory(Path("nowhere")), []
        self.book.who = who
        if other:
            self.book.use(other.book.database.copy_in_memory())
            self.steps = [*other.steps]
            return
        names = [f"cat-{photo // 2}" * (photo < 8) for photo in PHOTOS]
        rows = pd.DataFrame(
            {"path": [f"nowhere/{photo}.jpg" for photo in PHOTOS], "identity": names}
        )
        enter(self.book, batch_by_place(self.records, wildmatch.load(rows)))
        for photo, one in self.records.catalogue.owner.items():
            self.note("give", [photo], self.uid(one), ())

    @property
    def records(self):
        with self.book.reading() as records:
            return records

    def uid(self, one):
        return self.records.log.numbers.uids[INDIVIDUAL][getattr(one, "id", one)]

    def note(self, kind, *what):
        knew = frozenset(one.uid for one in self.records.log.decisions[:-1])
        self.steps.append(Step(self.records.log.decisions[-1].uid, knew, kind, what))

    def state(self, records=None):
        catalogue = (records := records or self.records).catalogue
        about = {self.uid(one): (one.name, one.aliases, one.notes) for one in catalogue.individuals}
        animals = {photo: self.uid(one) for photo, one in catalogue.owner.items()}
        animals |= dict.fromkeys(catalogue.unusable, "unusable")
        stations = [records.cell(photo, "station") for photo in PHOTOS]
        return {photo: animals.get(photo) for photo in PHOTOS}, about, stations

    def decide(self, chance):
        book, catalogue, before = self.book, self.records.catalogue, self.state()
        photos = chance.sample(PHOTOS, chance.choice([1, 1, 2, 3]))
        one, other = (chance.choice(catalogue.individuals or [None]) for _ in range(2))
        kind = chance.choice(
            ["name", "name", "new", "discard", "merge", "note", "rename", "correct", "undo", "undo"]
        )
        if kind in ("name", "new") or not one:
            owners = {catalogue.owner[photo] for photo in photos if photo in catalogue.owner}
            emptied = [self.uid(own) for own in owners if own.photos <= {*photos}]
            made = book.name(photos, one.name) if kind == "name" and one else book.new(photos)
            self.note("give", photos, self.uid(catalogue.given_to[photos[0]]), emptied)
        elif kind == "discard":
            made = book.discard(photos)
            self.note("give", photos, "unusable", ())
        elif kind == "merge":
            made = book.merge(one.name, other.name)
            self.note("merge", (self.uid(one), self.uid(other)))
        elif kind == "note":
            line = "".join(chance.choices("abcdefghijklmnopqrstuvwxyz", k=12))
            made = book.describe(one.name, notes=f"{one.notes}\n{line}")
            self.note("note", self.uid(one), line)
        elif kind == "rename":
            made = book.rename(one.name, chance.choice([*one.aliases, "Luna", "luna", "Max"]))
        elif kind == "correct":
            made = book.correct(photos, station=chance.choice("ABC"))
        else:
            decisions = [one.id for one in self.records.log.decisions if one.action != "sync"]
            made = self.undo(chance.choice(decisions[1:] or [0]))
        if chance.random() < 0.2:
            after, undo = self.state(), self.undo(made)
            assert self.state() == before
            self.undo(undo)
            assert self.state() == after

    def undo(self, decision):
        made, log = self.book.undo(decision), self.records.log
        self.note(
            "undo", *(log.numbered[one].uid for one in log.numbered[made].details["decisions"])
        )
        return made

    def take_in(self, other):
        known = {one.uid for one in (*self.records.log.decisions, *other.records.log.decisions)}
        authors = {one.uid: one.who for one in other.records.log.decisions}
        merge_copy(self.book, other.records)
        ours = {step.uid for step in self.steps}
        self.steps += [step for step in other.steps if step.uid not in ours]
        self.steps.sort(key=lambda step: step.uid)
        if (last := self.records.log.decisions[-1]).uid not in known:
            twins = [(one["individual"], one["into"]) for one in last.details["agreed"]]
            self.note("merge", *(tuple(map(self.uid, pair)) for pair in twins))
        assert authors.items() <= {(one.uid, one.who) for one in self.records.log.decisions}

    def check(self):
        (animals, about, _), (wanted, bearers) = self.state(), expected(self.steps)
        assert animals == wanted
        assert self.state(Records(self.book.database)) == self.state()
        assert len({name.casefold() for name, *_ in about.values()}) == len(about)
        shown = {line: one for one, (*_, notes) in about.items() for line in notes.splitlines()}
        if self.records.log.has_branches:  # Of two copies' notes, one is kept and the other listed.
            assert shown.keys() <= {step.what[1] for step in self.steps if step.kind == "note"}
        else:
            assert {line: shown.get(line) for line in bearers} == {
                line: one if one in about else None for line, one in bearers.items()
            }


def work(copy, chance, count):
    for _ in range(count):
        before = copy.state(), len(copy.records.log)
        try:
            copy.decide(chance)
        except InputError:
            assert (copy.state(), len(copy.records.log)) == before
        copy.check()


@pytest.mark.parametrize("seed", range(25))
def test_copies_hold_what_the_model_does_in_either_order(seed):
    chance, first = random.Random(seed), Copy("Ann")
    work(first, chance, 25)
    second = Copy("Bob", first)
    for _ in range(3):
        for copy in chance.choices([first, second], k=4):
            work(copy, chance, 3)
        unmerged = Copy("Ann", first)
        first.take_in(second)
        second.take_in(unmerged)
        assert first.state() == second.state()
        for copy in (first, second):
            copy.check()
        if chance.random() < 0.5:
            first.take_in(second)
