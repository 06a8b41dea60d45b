"""The unnamed photos that are decided together: an encounter, or what a person has joined."""

from collections import defaultdict

from wildmatch.data.study.records import Records


def groups_in(records: Records) -> dict[int, list[int]]:
    """For each photo that waits for a name, all the photos of its group."""
    catalogue, members = records.catalogue, defaultdict(list)
    for photo in sorted(records.pools.keys() - catalogue.owner.keys() - catalogue.unusable):
        decision = catalogue.regrouped.get(photo)
        members[decision, None if decision else records.pools[photo]].append(photo)
    return {photo: group for group in members.values() for photo in group}


def group_of(records: Records, photo: int) -> list[int]:
    return [photo] if photo in records.catalogue.owner else groups_in(records).get(photo, [photo])
