"""Finding an image by its file's name, which two files may give with other folders, another suffix or none."""

import re
from collections import Counter, defaultdict
from collections.abc import Sequence

from torchmetrics_lite.detection.files.coco.ids import plain
from torchmetrics_lite.detection.files.data_set import Id
from torchmetrics_lite.detection.inputs.image_ids import canonical_id

_IMAGE_SUFFIX = re.compile(r"\.(jpe?g|png|bmp|tiff?|webp)$", re.IGNORECASE)


def images_named(wanted: Sequence[Id], names: Sequence[str]) -> list[list[int]]:
    """For each of `wanted`, the places of the `names` that fit it best: those with most of its last folders.

    A part of what is wanted may stay unmatched, such as a leading folder, unless another value fits that name too.
    """
    if not any(isinstance(value, str) for value in wanted):  # a number can only be a whole stem
        numbered = defaultdict(list)
        for place, name in enumerate(names):
            stem = stem_of(plain(name))
            is_short_number = len(stem) < 20 and stem.isascii() and stem.isdigit()
            numbered[int(stem) if is_short_number else canonical_id(stem)].append(place)
        return [numbered.get(value, []) for value in wanted]
    whole, endings = defaultdict(list), defaultdict(list)
    for place, name in enumerate(names):
        if name:
            *folders, base = parts = _parts(name)
            whole[parts].append(place)
            for start in range(len(parts)):
                for leaf in {base, stem_of(base), canonical_id(stem_of(base))}:
                    endings[(*folders[start:], leaf)].append(place)

    def find(value: Id) -> tuple[list[int], bool]:
        """The places, and whether they match all of the value."""
        if not isinstance(value, str):
            return endings.get((value,), []), True
        *folders, base = parts = _parts(value)
        if parts in whole:
            return whole[parts], True
        for start in range(len(parts)):
            for leaf, complete in ((base, True), (canonical_id(base), True), (_IMAGE_SUFFIX.sub("", base), False)):
                if places := endings.get((*folders[start:], leaf)):
                    return places, complete and not start
        return [], True

    found = {value: find(value) for value in wanted}
    claims = Counter(places[0] for places, _ in found.values() if len(places) == 1)
    fitting = {
        value: places if complete or len(places) > 1 or claims[places[0]] == 1 else []
        for value, (places, complete) in found.items()
    }
    return [fitting[value] for value in wanted]


def stem_of(path: str) -> str:
    base = path.replace("\\", "/").rpartition("/")[2]
    return base.rpartition(".")[0] or base


def _parts(path: str) -> tuple[str, ...]:
    *folders, base = plain(path).replace("\\", "/").split("/")
    return (*(folder for folder in folders if folder not in ("", ".")), base)
