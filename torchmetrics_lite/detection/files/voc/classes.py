"""Which class a name or a number in VOC's files means."""

import re
import sys
import unicodedata
from collections import defaultdict
from collections.abc import Collection, Iterable, Sequence

from torchmetrics_lite.core.notices import warn
from torchmetrics_lite.detection.files.class_names import ClassList, class_name
from torchmetrics_lite.detection.files.data_set import Id, fit_int64, ordered
from torchmetrics_lite.detection.files.folders import is_number
from torchmetrics_lite.detection.files.json_text import shown
from torchmetrics_lite.detection.inputs.image_ids import canonical_id

_GIVE_NAMES = "--names FILE or names="


class Classes:
    """What one side may call a class: anything, or if there is a list of names, one of those or its number.

    Numbers are those of the list `numbering`. The other side's classes are `known` to exist.
    """

    def __init__(self, listed: ClassList, numbering: ClassList, known: Iterable[str] = ()) -> None:
        self.listed, self.numbering = {*listed.names.values()}, numbering
        self.known = {*self.listed, *known}
        self.remarks: set[str] = set()  # names such as "#dog", whose lines were taken to be commented out

    def check(self, written: str) -> str:
        name = class_name(written)
        if self.listed and name not in self.listed and self._by_number(name) not in self.listed:
            raise ValueError(f"the class {shown(self._by_number(name) or name)} is not among the names given")
        return name

    def from_words(self, words: Sequence[str], layout: str) -> str:
        """The words before a line's numbers. "class 3" is a name, but "dog 0.9" shows a number too many."""
        if (name := " ".join(words)) in self.known:
            return sys.intern(name)
        stem = " ".join(words[:-1])
        doubtful = stem and is_number(words[-1])
        if not words or (doubtful and (stem in self.known or is_number(stem) or not words[-1].isdigit())):
            raise ValueError(f"has too {'many' if words else 'few'} values; expected {layout}")
        name = self.check(name)
        if name.startswith("#") and name != "#" and name not in self.known:
            self.remarks |= {name} if words[0] != "#" else set()
            raise ValueError("is a remark")
        return name

    def names(self, written: Collection[str], source: str, names_if_in_doubt: bool = False) -> dict[str, str]:
        """The name of each class as it is `written`. Where names are numbers too, the others show which is meant."""
        by_number = {word: name for word in written if (name := self._by_number(word))}
        by_name = {*written} & (self.listed or {*self.numbering.names.values()})
        if torn := sorted(word for word in by_name & by_number.keys() if by_number[word] != word):
            are_names, are_numbers = bool(by_name - by_number.keys()), bool(by_number.keys() - by_name)
            if are_names == are_numbers and (are_names or not names_if_in_doubt):
                raise ValueError(
                    f"{source}: the class {shown(torn[0])} is a name in {self.numbering.source}, and also the number "
                    f"of {shown(by_number[torn[0]])}; write the names in these files, and read them without that list"
                )
            by_number = by_number if are_numbers else {}
        return {word: by_number.get(word, word) for word in written}

    def check_remarks(self, used: Collection[str], source: str) -> None:
        """A line of "#dog" is commented out if there are dogs. If not, it may be an object of the class "#dog"."""
        if doubtful := sorted(name for name in self.remarks if name.lstrip("# ") not in used):
            raise ValueError(
                f"{source}: lines that start with {shown(doubtful[0])} may be objects or remarks; list the classes "
                f"with {_GIVE_NAMES}, or put a space after the # of a remark"
            )

    def _by_number(self, word: str) -> str | None:
        number = canonical_id(word)
        return self.numbering.names.get(number) if isinstance(number, int) else None


def labels_of(listed: ClassList, used: Collection[str]) -> tuple[dict[str, int], dict[int, Id]]:
    """The label of each name, and the class of each label. A name that is listed twice has its first label."""
    if listed.names:
        return {name: label for label, name in reversed(listed.names.items())}, {**listed.names}
    keys = ordered({*map(canonical_id, used)})
    labels = {key: int(key) for key in keys} if fit_int64(keys) else {key: n for n, key in enumerate(keys)}
    return {name: labels[canonical_id(name)] for name in used}, {label: key for key, label in labels.items()}


def are_numbers(names: Iterable[str]) -> bool:
    return fit_int64(map(canonical_id, names))


def check_unlisted(true: set[str], found: set[str], truth: str, results: str) -> None:
    """Without a list of names, a class that is spelled or numbered in two ways would silently be two classes."""
    spellings = defaultdict(list)
    for name in sorted(true | found):
        spellings[_bare(name)].append(name)
    for twins in spellings.values():
        if len(twins) > 1 and not true.isdisjoint(twins):
            message = (
                f"{truth if true.issuperset(twins) else results}: the classes {shown(twins)} differ only in case or "
                f"spacing; spell them alike or, if they are different classes, list all classes with {_GIVE_NAMES}"
            )
            if not (true.issuperset(twins) and found.issuperset(twins)):  # or else the detector tells them apart too
                raise ValueError(message)
            warn(message)
    ours, theirs = {*map(canonical_id, true)}, {*map(canonical_id, found)}
    if len(ours) > 1 and 0 not in ours and are_numbers(true) and theirs == {*range(len(ours))}:
        raise ValueError(
            f"{results}: its classes count from 0, and the annotations' are {shown(ordered(ours))}; give the list of "
            f"names, in the detector's order, with {_GIVE_NAMES}"
        )
    if true and found and ours.isdisjoint(theirs):
        if are_numbers(found) != are_numbers(true):
            raise ValueError(
                f"{results}: one folder has names for classes and the other numbers; give the list of names with "
                f"{_GIVE_NAMES}"
            )
        warn(f"{results}: none of its classes ({shown(sorted(found))}) is annotated ({shown(sorted(true))})")


def _bare(name: str) -> str:
    """Without case, invisible characters, or what parts its words. "C" and "C++" stay apart, as do "1-2" and "12"."""
    folded = "".join(filter(str.isprintable, unicodedata.normalize("NFKC", name).casefold()))
    return re.sub(r"(?<=[^\W\d_])[ _-]+(?=[^\W_])|(?<=\d)[ _-]+(?=[^\W\d_])", "", folded)
