"""One annotation file of Pascal VOC."""

from collections.abc import Callable
from typing import Any
from xml.etree.ElementTree import Element, TreeBuilder
from xml.parsers import expat

from torchmetrics_lite.detection.files.data_set import Size
from torchmetrics_lite.detection.files.fields import FLAG, size_of
from torchmetrics_lite.detection.files.folders import numbers
from torchmetrics_lite.detection.files.json_text import shown
from torchmetrics_lite.detection.files.text import NAME_THE_ENCODING

_CORNERS = ("xmin", "ymin", "xmax", "ymax")


def parse_annotation(content: bytes | str) -> Element:
    """The <annotation>, with tags in lower case. Entities, which can expand without bound, are refused."""
    if not content.strip():
        raise ValueError("line 1: the file is empty; an image with no objects has an <annotation> without any")
    parser, builder = expat.ParserCreate(), TreeBuilder()

    def refuse(*_: Any) -> None:
        raise ValueError(f"line {parser.CurrentLineNumber}: declares an entity, which is not allowed")

    parser.StartElementHandler = lambda tag, _: builder.start(tag.lower(), {"line": str(parser.CurrentLineNumber)})
    parser.EndElementHandler = lambda tag: builder.end(tag.lower())
    parser.CharacterDataHandler = builder.data
    parser.EntityDeclHandler = refuse
    remedy = f"if the file is not UTF-8, {NAME_THE_ENCODING}"
    try:
        parser.Parse(content, True)
    except expat.ExpatError as error:
        cause = expat.ErrorString(error.code)
        hint = f"; {remedy}" if "token" in cause or "encoding" in cause else ""
        raise ValueError(f"line {error.lineno}: not valid XML at column {error.offset + 1}: {cause}{hint}") from None
    except (LookupError, ValueError) as error:
        if "encoding" not in str(error):
            raise
        raise ValueError(f"line 1: the XML parser cannot read the encoding that is declared; {remedy}") from None
    root = builder.close()
    if root.tag != "annotation":
        raise ValueError(f"line {line_of(root)}: expected Pascal VOC's <annotation>, but got <{root.tag}>")
    return root


def line_of(element: Element) -> str:
    return element.attrib["line"]


def image_size(annotation: Element) -> Size | None:
    return size_of(annotation.findtext("size/height"), annotation.findtext("size/width"))


def read_object(element: Element) -> tuple[str, list[float], int]:
    """The name, the corners and whether it is difficult. Those of its <part>s, such as a head, are not its own."""
    name = _value(element, "name", str)
    if len(element.findall("bndbox")) > 1:
        raise ValueError("has more than one <bndbox>; give each box an <object> of its own")
    corners = numbers([_value(element, f"bndbox/{corner}", str) for corner in _CORNERS])
    return name, corners, _value(element, "difficult", FLAG.read) if element.findtext("difficult", "").strip() else 0


def _value(element: Element, path: str, read: Callable[[str], Any]) -> Any:
    text, tags = " ".join(element.findtext(path, "").split()), f"<{path.replace('/', '><')}>"
    if not text:
        raise ValueError(f"{tags} is missing")
    try:
        return read(text)
    except ValueError as error:
        raise ValueError(f"{tags} {shown(text)} {error}") from None
