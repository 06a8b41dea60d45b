"""Which individual each name in a sheet stands for. A name alone never joins two projects."""

from collections import Counter, defaultdict
from collections.abc import Collection, Iterable
from functools import cached_property
from itertools import chain
from typing import Any

from wildmatch.errors import InputError
from wildmatch.io.names import warn_of_letter_case
from wildmatch.messages import counted, examples, log
from wildmatch.study import name_lookup
from wildmatch.study.intake.batch import Batch
from wildmatch.study.intake.pair_rows import Paired
from wildmatch.study.name_lookup import IndividualsByName
from wildmatch.study.store.individuals import FullName, Individual
from wildmatch.study.store.log import INDIVIDUAL
from wildmatch.study.store.photo_rows import FOLDERED, NAME, PROJECT
from wildmatch.study.store.records import Records

_Uses = dict[FullName, Counter[int]]  # How many photos of each individual have a name.


class SheetNames:
    def __init__(self, records: Records, batch: Batch, paired: Paired) -> None:
        self._records, self._batch = records, batch
        self._catalogue = catalogue = records.catalogue
        self.entered: dict[int, dict[str, Any]] = {}  # Those that are new to the study.
        self._numbers: dict[FullName, int] = {}
        self._species: dict[Individual, str] = {}  # Where the sheet gives a new one.
        self._living = IndividualsByName(catalogue.individuals)
        self._dormant = IndividualsByName(
            one for one in catalogue.entered.values() if one.is_dormant
        )
        self._taken = name_lookup.names_ever_used(catalogue)

        # A name means what it meant when a sheet last gave it to these very photos.
        of_same_kind, of_other_kind = self._earlier_uses(paired)
        for who, counts in of_same_kind.items():
            self._refuse_two_animals(who, counts)
            if self._takes_species(number := counts.most_common(1)[0][0], who):
                self._numbers[who] = number
        self._follow_new_species(of_other_kind)
        self.renamed = self._renamed(paired)
        if batch.names == "auto" and catalogue.individuals:
            self._refuse_automatic_names(paired, of_same_kind)
        if batch.names != "theirs":
            given = {row.name for row, _ in paired} - {""}
            warn_of_letter_case(given, batch.source, self._living.index.names)

    def _earlier_uses(self, paired: Paired) -> tuple[_Uses, _Uses]:
        """Of the names whose species and data set still fit their individual, and of the rest."""
        records, listed = self._records, self._catalogue.listed
        fitting: _Uses = defaultdict(Counter)
        others: _Uses = defaultdict(Counter)
        for row, photos in paired:
            for photo in (one for one in photos if one in listed and one in records.photos):
                if row.who and row.name and records.cell(photo, NAME) == row.name:
                    one = self._catalogue.entered[listed[photo]]
                    is_as_before = row.who.species == records.rows.listed(photo, "species")
                    kind = row.who._replace(species="") if is_as_before else row.who
                    uses = fitting if one.full_name.is_of_kind(kind) else others
                    uses[row.who][one.id] += 1
        return fitting, others

    def _refuse_two_animals(self, who: FullName, numbers: Iterable[int]) -> None:
        meant = sorted(one.name for one in set(map(self._catalogue.now, numbers)) if one.photos)
        if meant[1:]:
            raise InputError(
                f"In {self._batch.source}, {who.identity} stands for animals that this study keeps "
                f"apart: {examples(meant)}. Give them those names there, or merge them first."
            )

    def _follow_new_species(self, recast: _Uses) -> None:
        """One whose rows all have another species is the same animal."""
        catalogue = self._catalogue
        uses = Counter(catalogue.now(one) for counts in recast.values() for one in counts)
        uses.update(map(catalogue.now, self._numbers.values()))
        for who, (number, *others) in recast.items():
            one = catalogue.now(number)
            is_alone = uses[one] == 1 and not (others or self._living.meant_by(who))
            if is_alone and self._batch.corrects and who.dataset == one.dataset:
                self._numbers[who], self._species[one] = number, who.species

    def _renamed(self, paired: Paired) -> dict[Individual, str]:
        """One whose rows all have a new name keeps the photos that it was given in review."""
        catalogue, renamed = self._catalogue, {}
        if not self._batch.corrects:
            return {}
        given, listed = defaultdict(set), defaultdict(set)
        for row, own in paired:
            if row.who and row.name and FOLDERED not in row.cells:
                given[row.who].update(own)
        for photo in catalogue.listed.keys() & self._records.photos.keys():
            listed[catalogue.now(catalogue.listed[photo])].add(photo)
        for who, photos in given.items():
            one = catalogue.owner.get(min(photos, default=0))
            if not one or who in self._numbers or not photos == listed[one] < one.photos:
                continue
            its = {name.casefold() for name in (one.name, *one.aliases)}
            is_free = who.identity.casefold() not in self._taken - its
            is_dropped = all(other.identity != one.name for other in given)
            if is_free and is_dropped and one.full_name.is_of_kind(who):
                self._numbers[who], renamed[one] = one.id, who.identity
        return renamed

    def _takes_species(self, number: int, who: FullName) -> bool:
        """An individual of no species takes the first that a sheet gives it, and no other."""
        catalogue = self._catalogue
        if not who.species or number not in catalogue.entered or catalogue.now(number).species:
            return True
        species = self._species.setdefault(catalogue.now(number), who.species)
        return species.casefold() == who.species.casefold()

    def kinds(self) -> list[dict[str, Any]]:
        found = self._species.items()
        return [{"individual": one.id, "name": one.name, "species": kind} for one, kind in found]

    def _refuse_automatic_names(self, paired: Paired, known: Collection[FullName]) -> None:
        owner = self._catalogue.owner
        agreed = {
            row.who
            for row, photos in paired
            if any(owner[photo].name == row.name for photo in photos if photo in owner)
        }
        unclear = {
            row.name
            for row, photos in paired
            if row.who and name_lookup.is_automatic(row.name) and row.who not in known
            if not photos or (row.who not in agreed and self._living.meant_by(row.who))
        }
        if names := sorted(unclear):
            raise InputError(
                f"{self._batch.source} gives the names {examples(names)} to photos that lack them "
                "in this study. Every study makes such names, so they may mean other animals. "
                "If they come from another project or a colleague's copy, add that study itself, "
                "or add this with --names theirs, which keeps its animals apart. If they are this "
                "study's own individuals, add it with --names ours."
            )

    def number_of(self, who: FullName) -> int:
        if who not in self._numbers:
            known = self._unambiguous(who, self._known(who))
            is_known = len(known) == 1 and self._takes_species(known[0], who)
            self._numbers[who] = known[0] if is_known else self._enter(who)
        return self._numbers[who]

    def _unambiguous(self, who: FullName, known: list[int]) -> list[int]:
        """A name that fits several animals, here or in its sheet, must be all of one's name."""
        meant = {n: self._catalogue.now(n) for n in known if n in self._catalogue.entered}
        exact = [n for n in meant if str(meant[n].full_name).casefold() == str(who).casefold()]
        if exact and known[1:]:
            return exact
        choices = {one.full_name for one in meant.values() if one.photos}
        if len(choices) < 2 and self._batch.refuses_bare_names:
            choices = set(filter(who.leaves_out_part_of, self._in_sheet[who.identity]))
        if len(choices) > 1:
            raise InputError(
                f"In {self._batch.source}, {who} could be {' or '.join(sorted(map(str, choices)))}"
                ". Give its rows the name and the species or data set of one of them."
            )
        return known

    @cached_property
    def _in_sheet(self) -> dict[str, list[FullName]]:
        namesakes = defaultdict(list)
        for who in self._batch.details:
            namesakes[who.identity].append(who)
        return namesakes

    def all_called(self, who: FullName) -> list[int]:
        """For a rejection, which may not say of what species it is."""
        alike = (key for key in self._numbers if key.is_of_kind(who))
        own = [self._numbers[key] for key in alike if who.identity in self._spellings(key)]
        return list(dict.fromkeys([*own, *self._known(who)])) or [self.number_of(who)]

    def _spellings(self, who: FullName) -> list[str]:
        return [who.identity, str(who), *self._batch.details.get(who, {}).get("aliases", ())]

    def _known(self, who: FullName) -> list[int]:
        if uid := self._batch.uids.get(who):
            return list(filter(None, [self._records.log.numbers.of[INDIVIDUAL].get(uid)]))
        if self._batch.names == "theirs":
            theirs = self._of_its_project[who.identity]
            return [one.id for one in theirs if one.full_name.is_of_kind(who)]
        found = self._living.meant_by(who) or self._dormant.meant_by(who)
        return [one.number_under(who.identity) for one in found]

    @cached_property
    def _of_its_project(self) -> dict[str, set[Individual]]:
        """By the name that the batch's project gave to each, and by its name here."""
        catalogue, found = self._catalogue, defaultdict(set)
        for photo, cells in self._records.photos.items():
            if cells.get(PROJECT) == self._batch.project and photo in catalogue.listed:
                one = catalogue.now(catalogue.listed[photo])
                for name in (cells.get(NAME, ""), one.name):
                    found[name].add(one)
        return found

    def _enter(self, who: FullName) -> int:
        name, details = who.identity, dict(self._batch.details.get(who, {}))
        if self._batch.names == "theirs":
            trials = chain([name], name_lookup.marked_names(name, self._batch.source))
            name = name_lookup.first_unused(trials, self._taken)
            aliases = details.get("aliases", ())
            details["aliases"] = [one for one in aliases if one.casefold() not in self._taken]
        mother = details.pop("mother", None)
        entry = self._records.new_individual(
            who._replace(identity=name), details, self._batch.uids.get(who)
        )
        self.entered[number := entry["individual"]] = entry
        self._numbers[who] = number
        entry |= {"mother": self.number_of(mother)} if mother else {}
        return number

    def described(self) -> list[dict[str, Any]]:
        """What the sheet now says otherwise about individuals that the study has."""
        found, catalogue = [], self._catalogue
        for who, details in self._batch.details.items():
            if who not in self._numbers or self._numbers[who] in self.entered:
                continue
            own = catalogue.entered[self._numbers[who]]
            one, changes = catalogue.now(own.id), dict[str, Any]()
            sex, may_correct = details.get("sex"), self._batch.corrects or not one.sex
            if sex and sex not in (one.sex, own.listed.get("sex")) and may_correct:
                changes["sex"] = sex
            known = self._taken | {name.casefold() for name in own.listed.get("aliases", ())}
            if aliases := [a for a in details.get("aliases", ()) if a.casefold() not in known]:
                changes["aliases"] = [*one.aliases, *aliases]
            found += [one.described(changes)] if changes else []
        return found

    def strangers(self) -> list[dict[str, list[int]]] | None:
        """Another project's animals and ours, which are then compared."""
        if self._batch.names != "theirs" or not self.entered:
            return None
        names = {
            who.identity: self.entered[n]["name"]
            for who, n in self._numbers.items()
            if n in self.entered
        }
        if changed := [new for old, new in names.items() if new != old]:
            log.info(
                f"{counted(len(changed), 'name')} from {self._batch.source} stood for other "
                f"animals here, and became: {examples(changed)}"
            )
        theirs = set(self._numbers.values())
        ours = [one.id for one in self._catalogue.individuals if one.id not in theirs]
        return [{"individuals": list(self.entered)}, {"individuals": ours}] if ours else None
