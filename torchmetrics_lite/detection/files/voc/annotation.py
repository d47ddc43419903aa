"""One annotation file of Pascal VOC."""

from collections.abc import Callable
from typing import Any

from torchmetrics_lite.detection.files.data_set import Size
from torchmetrics_lite.detection.files.fields import FLAG, size_of
from torchmetrics_lite.detection.files.folders import is_number, numbers
from torchmetrics_lite.detection.files.json_text import shown
from torchmetrics_lite.detection.files.text import NAME_THE_ENCODING

Element = Any  # of lxml

_CORNERS = ("xmin", "ymin", "xmax", "ymax")
_FLAGS = {"": 0, "unspecified": 0, "unknown": 0, "none": 0, "no": 0, "yes": 1}  # make-sense writes "Unspecified"


def parse_annotation(content: bytes | str) -> Element:
    """The <annotation>, with tags in lower case. Bytes are in the encoding that they declare. Entities are refused."""
    from lxml import etree

    content, encoding = (content.encode(), "utf-8") if isinstance(content, str) else (content, None)
    if not content.strip():
        raise ValueError("line 1: the file is empty; an image with no objects has an <annotation> without any")
    parser = etree.XMLParser(encoding=encoding, resolve_entities=False, remove_comments=True, remove_pis=True)
    try:
        root = etree.fromstring(content, parser)
    except etree.XMLSyntaxError as error:
        cause = " ".join(error.msg.rpartition(", line ")[0].split()) or error.msg
        doubtful = error.lineno <= 1 or "encod" in cause.lower() or "char" in cause.lower()
        hint = f"; if the file is not in the encoding that it declares, or UTF-8, {NAME_THE_ENCODING}" * doubtful
        raise ValueError(f"line {error.lineno}: not valid XML at column {error.position[1]}: {cause}{hint}") from None
    declarations = root.getroottree().docinfo.internalDTD
    if declarations is not None and (declarations.entities() or [*root.iter(etree.Entity)]):
        raise ValueError("line 1: declares an entity, which is not allowed")
    for element in root.iter():
        element.tag = element.tag.rpartition("}")[2].lower()
    if root.tag != "annotation":
        hint = "; export from CVAT as PASCAL VOC" * (root.tag == "annotations")
        raise ValueError(f"line {root.sourceline}: expected Pascal VOC's <annotation>, but got <{root.tag}>{hint}")
    return root


def image_size(annotation: Element) -> Size | None:
    return size_of(annotation.findtext("size/height"), annotation.findtext("size/width"))


def read_object(element: Element) -> tuple[str, list[float], int]:
    """The name, the corners and whether it is difficult. Those of its <part>s, such as a head, are not its own."""
    name = _value(element, "name", str)
    if len(element.findall("bndbox")) > 1:
        raise ValueError("has more than one <bndbox>; give each box an <object> of its own")
    if _is_rotated(element):
        raise ValueError("is a rotated box, and VOC's are upright; export it as YOLO's four corners")
    corners = numbers([_value(element, f"bndbox/{corner}", str) for corner in _CORNERS])
    difficult = _FLAGS.get(element.findtext("difficult", "").strip().lower())
    return name, corners, _value(element, "difficult", FLAG.read) if difficult is None else difficult


def _is_rotated(element: Element) -> bool:
    """CVAT writes the box as it was before the turn, and the degrees as an attribute."""
    degrees = element.findtext("attributes/attribute[name='rotation']/value", "")
    only_rotated = element.find("robndbox") is not None and element.find("bndbox") is None
    return only_rotated or (is_number(degrees) and float(degrees) % 180 != 0)


def _value(element: Element, path: str, read: Callable[[str], Any]) -> Any:
    text, tags = " ".join(element.findtext(path, "").split()), f"<{path.replace('/', '><')}>"
    if not text:
        raise ValueError(f"{tags} is missing")
    try:
        return read(text)
    except ValueError as error:
        raise ValueError(f"{tags} {shown(text)} {error}") from None
