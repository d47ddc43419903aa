"""Which label a class in YOLO's files has."""

from torchmetrics_lite.detection.files.class_names import (
    ClassList,
    Names,
    class_name,
    own_list,
    read_names,
    second_list,
)
from torchmetrics_lite.detection.files.folders import Path, is_number
from torchmetrics_lite.detection.files.json_text import shown
from torchmetrics_lite.detection.files.reading import Reading


class Labels:
    """The label that each word for a class means. Numbers are those of `numbering`, and are joined by its names."""

    def __init__(self, listed: ClassList, numbering: ClassList) -> None:
        self.listed, self.numbering = listed, numbering
        self._label_of: dict[str, int] = {}

    def of_word(self, word: str) -> int:
        if (label := self._label_of.get(word)) is None:
            label = self._label_of[word] = self._of_number(word) if is_number(word) else self.of_name(word)
        return label

    def of_name(self, written: str) -> int:
        name = class_name(written)
        labels = [label for label, listed in self.listed.names.items() if listed == name]
        if len(labels) > 1:
            raise ValueError(f"the class {shown(name)} is listed twice in {self.listed.source}; give each its own name")
        if not labels:
            raise ValueError(f"the class {shown(name)} must be a whole number from 0, or one of the names given")
        return labels[0]

    def _of_number(self, word: str) -> int:
        number, names = float(word), self.numbering.names  # NumPy's savetxt writes 3 as 3.000000000000000000e+00
        if not number.is_integer() or not 0 <= number < 2**53:
            raise ValueError(f"the class {shown(word)} must be a whole number from 0, or one of the names given")
        label = int(number)
        if names and label not in names:
            raise ValueError(
                f"the class {word} has no name: there are {len(names)}, up to {max(names)}, in {self.numbering.source}"
            )
        if names.get(label) == self.listed.names.get(label):
            return label
        if names[label] not in self.listed.names.values():
            raise ValueError(
                f"the class {word} is {shown(names[label])} in {self.numbering.source}, and {self.listed.source} "
                "lacks that name"
            )
        return self.of_name(names[label])


def labels_of_sides(
    reading: Reading, labels_dir: Path, results_dir: Path, names: Names | None
) -> tuple[Labels, Labels]:
    """Those of the labels and of the results. If each has a list of its own, the two are joined by name."""
    listed = own_list(reading, labels_dir) if names is None else read_names(reading, names)
    true = listed if names is None else second_list(reading, labels_dir)
    found = second_list(reading, results_dir)
    reordered = true.names != listed.names and sorted(true.names.values()) == sorted(listed.names.values())
    if reordered and not found.names:
        raise ValueError(
            f"{true.source} and {listed.source} list the classes in different orders; remove the one that is wrong, or "
            "put the detector's order in a classes.txt among the results"
        )
    if not listed.names or not found.names or (found.names == true.names and not reordered):
        true = found = listed
    return Labels(listed, true if true.names else listed), Labels(listed, found)
