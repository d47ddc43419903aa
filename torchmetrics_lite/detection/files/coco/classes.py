"""Which class of the ground truth each record means. Names decide wherever both sides have them."""

from collections import defaultdict
from collections.abc import Collection, Iterable
from typing import NamedTuple

import numpy as np

from torchmetrics_lite.core.notices import warn
from torchmetrics_lite.detection.files.coco.ids import Entry, Listing, plain, references, reject_by_reference
from torchmetrics_lite.detection.files.coco.records import Records
from torchmetrics_lite.detection.files.data_set import Id, fit_int64, ordered
from torchmetrics_lite.detection.files.json_text import shown
from torchmetrics_lite.detection.inputs.image_ids import canonical_id


class Classes(NamedTuple):
    """The classes of some records: the id that the ground truth has for each, and each record's place [n] in those."""

    ids: list[Id]
    codes: np.ndarray

    def used(self, records: Records) -> list[Id]:
        return [self.ids[code] for code in np.unique(self.codes[records.valid])]


def true_classes(truths: Records) -> Classes:
    return Classes(truths.ids["category_id"], truths["category_id"])


def result_classes(results: Records, categories: Listing, own: Listing, truths: Records) -> Classes:
    """Of results whose file may have its `own` list of categories. Those whose class is in doubt are rejected."""
    wanted, codes = references(results, "category_id", "category_name", own)
    names = {plain(entry.name) for entry in categories.values()}
    wanted = [  # a name may also stand in the place of an id
        Entry(one.id, one.name or one.id)
        if isinstance(one.id, str) and plain(one.id) in names and canonical_id(one.id) == one.id not in categories
        else one
        for one in wanted
    ]
    annotated = {*map(canonical_id, true_classes(truths).used(truths))}
    theirs = [entry for entry in (*own.values(), *wanted) if entry.name]
    if _join_by_name(theirs, categories):
        ids, causes = _by_name(wanted, theirs, categories, annotated)
    else:
        ids = [one.id for one in wanted]
        causes = _counted_not_listed(ids, categories) if annotated else {}
    reject_by_reference(results, codes, causes)
    return Classes(ids, codes)


def labels_of(records: Records, classes: Classes, label_of: dict[Id, int]) -> tuple[np.ndarray, np.ndarray]:
    """Each record's label [n], and whether its class is listed [n]. If not, a number is its own label."""
    keys, codes = [*map(canonical_id, classes.ids)], classes.codes
    listed = np.array([key in label_of for key in keys], bool)[codes]
    if (unlisted := codes[records.valid & ~listed]).size:
        warn(
            f"{records.file}: left out {unlisted.size} of {codes.size} boxes, whose category_id "
            f'({shown(ordered({keys[code] for code in np.unique(unlisted)}))}) is not among the "categories" of the '
            "ground truth; check that both files number the classes alike"
        )
    labels = [label_of.get(key, key if fit_int64([key]) else -1) for key in keys]
    return np.array(labels, np.int64)[codes], listed


def _join_by_name(theirs: list[Entry], categories: Listing) -> bool:
    """Whether names can tell more than ids. A side whose names only repeat its ids, and match no other, has none."""
    ours = {key: entry.name for key, entry in categories.items() if entry.name}
    if {*ours.items()} == {(canonical_id(entry.id), entry.name) for entry in theirs}:
        return False
    shared = {*map(_folded, ours.values())} & {_folded(entry.name) for entry in theirs}
    return bool(shared) or not (_only_ids(categories.values()) or _only_ids(theirs))


def _only_ids(entries: Iterable[Entry]) -> bool:
    return all(entry.name in ("", str(entry.id)) for entry in entries)


def _by_name(
    wanted: list[Entry], theirs: list[Entry], categories: Listing, annotated: Collection[Id]
) -> tuple[list[Id], dict[int, str]]:
    """The id of each class that is `wanted`, and the cause for those that are in doubt."""
    exactly, in_any_case = defaultdict(list), defaultdict(list)
    for key, entry in categories.items():
        exactly[plain(entry.name)].append(key)
        in_any_case[_folded(entry.name)].append(key)
    known = {_folded(entry.name) for entry in theirs}
    unclaimed = [e.name or e.id for key, e in categories.items() if key in annotated and _folded(e.name) not in known]

    ids, causes = [], {}
    for code, one in enumerate(wanted):
        fitting = (exactly[plain(one.name)] or in_any_case[_folded(one.name)]) if one.name else [one.id]
        fitting = [key for key in fitting if key in annotated] or fitting  # Roboflow lists a parent of the same name
        fitting = [one.id] if canonical_id(one.id) in fitting else fitting
        ids.append(fitting[0] if fitting else f"{one.id}: {one.name}")
        if len(fitting) > 1:
            causes[code] = f"the class {shown(one.name)} is the name of the categories {shown(fitting)}; rename them"
        elif not fitting and unclaimed:
            causes[code] = (
                f'the class {shown(one.name)} is not among the "categories" of the ground truth, and may be another '
                f"name for one of {shown(unclaimed)}; name the classes alike, or leave the results' names out"
            )
    if any(key in categories and key != canonical_id(one.id) for one, key in zip(wanted, ids, strict=True)):
        cause = "has no name, and the other results number their classes unlike the ground truth"
        causes |= {code: f'"category_id" {shown(one.id)} {cause}' for code, one in enumerate(wanted) if not one.name}
    return ids, causes


def _counted_not_listed(ids: list[Id], categories: Listing) -> dict[int, str]:
    """The cause for each id that is not listed, if all are places in the list. The others then name wrong classes."""
    keys = [*map(canonical_id, ids)]
    firsts = [first for first in (0, 1) if all(key in range(first, first + len(categories)) for key in keys)]
    return {
        code: f'"category_id" {key} is not among the "categories" of the ground truth, {shown([*categories])}, and the '
        f'results seem to count the classes from {firsts[0]}; give them those ids, or each its "category_name"'
        for code, key in enumerate(keys)
        if firsts and key not in categories
    }


def _folded(name: str) -> str:
    return plain(name).casefold()
