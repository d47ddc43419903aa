"""The readers of Pascal VOC's and YOLO's folders."""

import sys

import numpy as np
import pytest
from numpy.testing import assert_allclose
from PIL import Image

from tests.detection.reference import DATA, needs_data
from torchmetrics_lite.detection import MeanAveragePrecision
from torchmetrics_lite.detection.files import load_voc, load_yolo, read_voc, read_yolo
from torchmetrics_lite.detection.files.text import read_text

pytestmark = pytest.mark.filterwarnings("error::UserWarning", "ignore:.*the figures by area are undefined")

XML = """<annotation>
  <size><width>200</width><height>100</height></size>
  <object>
    <part><name>head</name><bndbox><xmin>1</xmin><ymin>1</ymin><xmax>2</xmax><ymax>2</ymax></bndbox></part>
    <name> traffic light </name>
    <bndbox><xmax>30.5</xmax><xmin>10</xmin><ymin>20</ymin><ymax>40</ymax></bndbox>
  </object>
  <object>
    <name>café</name><difficult>1</difficult>
    <bndbox><xmin>1</xmin><ymin>2</ymin><xmax>3</xmax><ymax>4</ymax></bndbox>
  </object>
</annotation>
"""
TEXT = "traffic light 10 20 30.5 40\ncafé 1 2 3 4 difficult\n"
VOC_RESULT = "traffic light 0.9 10 20 30 41\n"
VOC = [
    [{"boxes": [[10, 20, 30, 41]], "labels": [1], "scores": [0.9]}],
    [{"boxes": [[10, 20, 30.5, 40], [1, 2, 3, 4]], "labels": [1, 0], "difficult": [0, 1]}],
]
LABEL, RESULT = "1 0.5 0.5 0.25 0.5\n", "1 0.5 0.5 0.25 0.375 0.9\n"
YOLO = [
    [{"boxes": [[0.375, 0.3125, 0.625, 0.6875]], "labels": [1], "scores": [0.9]}],
    [{"boxes": [[0.375, 0.25, 0.625, 0.75]], "labels": [1]}],
]


@pytest.fixture
def folders(tmp_path_factory):
    """Makes a folder of each {name: content}. Text alone is the content of a.txt, or of a.xml."""

    def make(*contents):
        made = [tmp_path_factory.mktemp("folder") for _ in contents]
        for folder, files in zip(made, contents, strict=True):
            if not isinstance(files, dict):
                files = {"a.xml" if "<" in str(files) else "a.txt": files}
            for name, content in files.items():
                (folder / name).parent.mkdir(exist_ok=True)
                (folder / name).write_bytes(content if isinstance(content, bytes) else content.encode())
        return made

    return make


def plain(data):
    return [[{key: value.tolist() for key, value in one.items()} for one in side] for side in (data.preds, data.target)]


@pytest.mark.parametrize("truth", [XML, TEXT, TEXT.replace("difficult", "1").replace("40", "40 0")])
def test_voc(truth, folders):
    data = read_voc(*folders(truth, VOC_RESULT))
    assert plain(data) == VOC
    assert (data.names, data.image_ids) == ({0: "café", 1: "traffic light"}, ["a"])
    assert data.sizes == [(100, 200) if truth is XML else None]
    assert load_voc(*folders(truth, VOC_RESULT), box_format="xywh")[0][0]["boxes"].tolist() == [[10, 20, 20, 21]]


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16"])
@pytest.mark.parametrize("newline", ["\r\n", "\r", "\n\n"])
def test_however_the_files_were_saved(encoding, newline, folders):
    def saved(text):
        return text.replace("\n", newline).replace(" ", " \t").encode(encoding)

    assert plain(read_voc(*folders({"a.XML": saved(XML), "._a.xml": b"\0"}, {"a.TXT": saved(VOC_RESULT)}))) == VOC
    assert plain(read_yolo(*folders(saved("# a remark\n" + LABEL), saved(RESULT)))) == YOLO


DECLARED = '<?xml version="1.0" encoding="{}"?>'.format


@pytest.mark.parametrize(
    ("declared", "name"),
    [("utf8", "é"), ("gb2312", "汽车"), ("GBK", "汽车"), ("Shift_JIS", "犬"), ("windows-1251", "ёж"), ("UTF-16", "é")],
)
def test_xml_is_in_the_encoding_that_it_declares(declared, name, folders):
    data = read_voc(*folders((DECLARED(declared) + XML.replace("café", name)).encode(declared), VOC_RESULT))
    assert data.names == {0: "traffic light", 1: name}


@pytest.mark.parametrize(("name", "encoding"), [("niño", "cp1252"), ("汽车", "gbk"), ("человек", "cp1251")])
@pytest.mark.parametrize("truth", [TEXT, XML, DECLARED("utf-8") + XML, DECLARED("ANSI") + XML], ids=range(4))
def test_a_code_page_is_never_guessed(truth, name, encoding, folders):
    pair = folders(truth.replace("café", name).encode(encoding), VOC_RESULT)
    with pytest.raises(ValueError, match=r"a\.(xml|txt): .*--encoding"):
        read_voc(*pair)
    assert name in read_voc(*pair, encoding=encoding).names.values()


@pytest.mark.parametrize("name", ["é", "Ã©", "汽车", "человек", "😀", "ก", "đường_phố", "§§§§ ¶¶", "~{abc~}"])
def test_unicode_is_never_misread(name, tmp_path):
    for text, encodings in ((name, ["utf-8", "utf-8-sig", "utf-16"]), (f"0 {name}", ["utf-16-be", "utf-32-le"])):
        for encoding in encodings:
            (tmp_path / "a").write_bytes(text.encode(encoding))
            assert read_text(tmp_path / "a", None) == text


def test_voc_classes(folders):
    names = ["dog", "traffic light", "café"]
    data = read_voc(*folders(XML, "1 0.9 1 2 3 4"), names=names)
    assert (data.preds[0]["labels"].tolist(), data.target[0]["labels"].tolist()) == ([1], [1, 2])
    assert data.names == dict(enumerate(names))
    assert read_voc(*folders("10 1 2 3 4\n2 1 2 3 4", "02 1 1 2 3 4")).names == {2: "2", 10: "10"}
    assert read_voc(*folders("zone 3 1 2 3 4", "zone 3 1 1 2 3 4\nzone 4 1 1 2 3 4")).names == {
        0: "zone 3",
        1: "zone 4",
    }
    with pytest.raises(ValueError, match='line 8, <object>: the class "café" is not among the names'):
        read_voc(*folders(XML, VOC_RESULT), names=names[:2])
    with pytest.raises(ValueError, match="names for classes and the other numbers"):
        read_voc(*folders(XML, "1 0.9 1 2 3 4"))
    with pytest.warns(UserWarning, match="none of its classes"):
        read_voc(*folders(XML, "dog 0.9 1 2 3 4"))
    with pytest.raises(ValueError, match="fractions of the image, and the others are not"):
        read_voc(*folders(XML, "café 0.9 0.1 0.2 0.3 0.4"))


@pytest.mark.parametrize(
    ("truth", "message"),
    [
        (XML.replace("<xmin>10</xmin>", ""), "line 3, <object>: <bndbox><xmin> is missing"),
        (XML.replace("30.5", "30,5"), 'line 3, <object>: "30,5" is not a finite number'),
        (XML.replace("30.5", "3"), "line 3, <object>: the box ends before it begins"),
        (XML.replace("<name>café</name>", ""), "line 8, <object>: <name> is missing"),
        (XML.replace("<difficult>1", "<difficult>2"), 'line 8, <object>: <difficult> "2" must be 0 or 1'),
        (XML.replace("<difficult>", "<bndbox/><difficult>"), "line 8, <object>: has more than one <bndbox>"),
        ({"a.xml": ""}, "line 1: the file is empty"),
        (XML[:100], "line 4: not valid XML"),
        ("<annotations><image/></annotations>", "line 1: expected Pascal VOC's <annotation>"),
        ('<!DOCTYPE a [<!ENTITY b "c">]><annotation>&b;</annotation>', "line 1: declares an entity"),
        (VOC_RESULT, 'line 1, "traffic light 0.9 10 20 30 41": has too many values'),
    ],
    ids=lambda value: str(value)[-20:],
)
def test_a_bad_annotation_names_its_file_and_line(truth, message, folders):
    with pytest.raises(ValueError, match=r"a\.(xml|txt): line.*skip_invalid=True") as caught:
        read_voc(*folders(truth, VOC_RESULT))
    assert message in str(caught.value)


@pytest.mark.parametrize(
    ("read", "line", "message"),
    [
        (read_voc, "café 1 2 3 4", "too few values"),
        (read_voc, "café 1 1 2 3 4 5", "too many values"),
        (read_voc, "dog 0.9 1 2 3 4 5", "too many values"),
        (read_voc, "café 10 20 30 40 0.9", "the score seems to come last"),
        (read_voc, "café 0.9 10 20 5 5", "two corners"),
        (read_voc, "café nan 1 2 3 4", '"nan" is not a finite number'),
        (read_voc, "café,0.9,1,2,3,4", "parted by spaces"),
        (read_yolo, "1 0,5 0,5 0,2 0,2 0,9", "a point, not a comma"),
        (read_yolo, "1 0.5 0.5 0.2 0.2", "save_conf=True"),
        (read_yolo, "1 0.5 0.5 0.2 0.2 0.9 7", "has 7 values"),
        (read_yolo, "1 50 50 20 20 0.9", "not pixels"),
        (read_yolo, "1 0.5 0.5 -0.2 0.2 0.9", "negative width"),
        (read_yolo, "0.9 0.5 0.5 0.2 0.2 1", "whole number"),
        (read_yolo, "dog 0.5 0.5 0.2 0.2 0.9", "whole number"),
        (read_yolo, "1\0 \0", "--encoding"),
    ],
)
def test_a_bad_result_names_its_line_or_is_left_out(read, line, message, folders):
    truth, result, expected = (XML, VOC_RESULT, VOC) if read is read_voc else (LABEL, RESULT, YOLO)
    pair = folders(truth, f"{result}\n{line}")
    with pytest.raises(ValueError, match=rf"a\.txt: line 3, .*{message}.*--skip-invalid"):
        read(*pair)
    with pytest.warns(UserWarning, match="left out 1 invalid record "):
        assert plain(read(*pair, skip_invalid=True)) == expected


def test_the_detections_of_an_unreadable_annotation_are_left_out_with_it(folders):
    pair = folders({"a.xml": XML, "b.xml": "<"}, {"a.txt": VOC_RESULT, "b.txt": VOC_RESULT})
    with pytest.warns(UserWarning, match=r"left out 1 .*b\.xml"):
        assert plain(read_voc(*pair, skip_invalid=True)) == VOC


@pytest.mark.parametrize(("read", "truth", "result"), [(read_voc, TEXT, VOC_RESULT), (read_yolo, LABEL, RESULT)])
def test_files_that_one_folder_lacks(read, truth, result, folders):
    with pytest.warns(UserWarning, match='1 of 2 images, such as "c".*false alarms'):
        data = read(*folders({"a.txt": truth, "b.txt": truth}, {"a.txt": result, "c.txt": result}))
    assert [[bool(len(one["boxes"])) for one in side] for side in (data.preds, data.target)] == [[1, 0, 1], [1, 1, 0]]
    with pytest.warns(UserWarning, match="only 1 of 3 files"):
        read(*folders({f"{stem}.txt": truth for stem in "abc"}, result))
    with pytest.warns(UserWarning, match="the folder is empty"):
        assert read(*folders(truth, {})).preds[0]["boxes"].shape == (0, 4)
    with pytest.warns(UserWarning, match="every text file is empty"):
        read(*folders(truth, ""))
    for pair, message in (
        (folders(truth, {"b.txt": result}), "no file in .* has the stem of one in"),
        (folders(truth, {"labels/a.txt": result}), r'has no result files.*\["labels"\]'),
        (folders({}, result), "has no (annotation|label) files"),
        ([folders(truth)[0] / "a.txt"] * 2, "expected a folder"),
        (folders(result, truth), "second"),
    ):
        with pytest.raises(ValueError, match=message):
            read(*pair)


@needs_data
@pytest.mark.parametrize(("protocol", "expected"), [("voc", 0.31047718500906324), ("coco", 0.14929763025635565)])
def test_the_published_figures(protocol, expected):
    sides = load_voc(DATA / "indoor85" / "ground-truth", DATA / "indoor85" / "detection-results")
    assert_allclose(MeanAveragePrecision(protocol=protocol)(*sides)["map"], expected, rtol=0, atol=1e-12)


def test_yolo_without_images_has_no_figure_that_needs_pixels(folders):
    data = read_yolo(*folders(LABEL.replace("1 ", "1.0e+00 "), RESULT))
    assert (plain(data), data.sizes, data.names) == (YOLO, [None], {1: "1"})
    sides = load_yolo(*folders(LABEL, LABEL.strip() + " 0.9"))
    result = MeanAveragePrecision()(*sides)
    assert [result[key] for key in ("map", "map_small", "mar_small", "map_large")] == [1, -1, -1, -1]
    with pytest.raises(ValueError, match="pixels"):
        MeanAveragePrecision(protocol="voc")(*sides)


@pytest.mark.parametrize("suffix", ["jpg", "PNG", "webp", "tif"])
def test_yolo_with_images(suffix, folders):
    labels, results, images = folders(LABEL, {"a.txt": RESULT, "background.txt": RESULT}, {"notes.md": ""})
    exif = Image.Exif()
    exif[0x0112] = 6  # it is shown a quarter turned
    Image.new("RGB", (16, 32)).save(images / f"a.{suffix}", exif=exif)
    for stem in ("background", "empty"):
        Image.new("RGB", (16, 32)).save(images / f"{stem}.{suffix}")
    data = read_yolo(labels, results, images=images)
    assert (data.sizes, data.image_names[0]) == ([(16, 32), (32, 16), (32, 16)], f"a.{suffix}")
    assert [one["boxes"].tolist() for one in data.preds] == [[[12, 5, 20, 11]], [[6, 10, 10, 22]], []]
    assert [one["boxes"].tolist() for one in data.target] == [[[12, 4, 20, 12]], [], []]


def test_yolo_with_missing_or_bad_images(folders, monkeypatch):
    labels, results, images = folders(
        {f"{stem}.txt": LABEL for stem in "abc"}, {"a.txt": RESULT, "c.txt": RESULT}, {"c.png": "?"}
    )
    Image.new("L", (1, 1)).save(images / "a.png")
    with pytest.raises(ValueError, match=r"b\.txt: no image in"):
        load_yolo(labels, results, images=images)
    with pytest.warns(UserWarning, match="left out 2 invalid records"):
        assert plain(read_yolo(labels, results, images=images, skip_invalid=True)) == YOLO
    monkeypatch.setitem(sys.modules, "PIL.Image", None)
    with pytest.raises(ImportError, match="pip install pillow"):
        load_yolo(labels, results, images=images, skip_invalid=True)


@pytest.mark.parametrize(
    "names",
    [
        {"classes.txt": "no\r\nhot dog\r\n\r\n"},
        {"voc.names": "no\nhot dog"},
        {"list.txt": "no\nhot dog"},
        {"data.yaml": "nc: 2\nnames: [no, hot dog]"},
        {"data.YML": "names:\n  1: hot dog  # a remark\n  0: no"},
    ],
    ids=lambda names: next(iter(names)),
)
def test_yolo_names(names, folders):
    labels, results = folders({"a.txt": LABEL, **names}, RESULT.replace("1 ", "1.0 "))
    data = read_yolo(labels, results, names=None if "classes.txt" in names else labels / next(iter(names)))
    assert (data.names, plain(data)) == ({0: "no", 1: "hot dog"}, YOLO)


@pytest.mark.parametrize(
    ("name", "content", "message"),
    [
        ("a.names", "cat", "the class 1 has no name: there are 1, up to 0"),
        ("a.names", "cat\n\ndog", "line 2 is empty"),
        ("a.names", "", "has no names"),
        ("a.yaml", "nc: 2", 'expected "names"'),
        ("a.yaml", "names: [a, [b]]", "each class must be"),
        ("a.yaml", "names: [a", "not valid YAML"),
    ],
)
def test_bad_names(name, content, message, folders):
    labels, results, other = folders(LABEL, RESULT, {name: content})
    with pytest.raises(ValueError, match=message):
        read_yolo(labels, results, names=other / name)


@pytest.mark.parametrize("layout", ["score cx cy w h", "x1 y1 x2 y2 score", "score x1 y1 x2 y2", None])
def test_yolo_columns_in_another_order_are_named_and_a_weak_detector_is_not(layout, folders):
    rng = np.random.default_rng(0)
    cx, cy, w, h, score = rng.uniform([0.2, 0.2, 0.05, 0.05, 0], [0.8, 0.8, 0.3, 0.3, 1], (30, 5)).T
    columns = {"score": score, "cx": cx, "cy": cy, "w": w, "h": h}
    columns |= {"x1": cx - w / 2, "y1": cy - h / 2, "x2": cx + w / 2, "y2": cy + h / 2}

    def lines(*values):
        return "\n".join("0 " + " ".join(map(str, row)) for row in zip(*values, strict=True))

    if layout is None:
        assert len(read_yolo(*folders(lines(cx, cy, w, h), lines(cy, cx, h, w, score))).preds[0]["scores"]) == 30
    else:
        with pytest.raises(ValueError, match=f"seem to be class {layout}: read so, they meet 30 of 30"):
            read_yolo(*folders(lines(cx, cy, w, h), lines(*map(columns.get, layout.split()))))
