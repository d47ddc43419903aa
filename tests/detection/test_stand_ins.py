"""Nothing stands in for data in detection's results: no hash for a name, place for an id, or fraction for a pixel."""

import io
import pickle

import numpy as np
import pytest
import torch

from tests.detection.reference import B, image, random_scene
from tests.distributed.ranks import run_on_ranks
from tests.laws.table import assert_same, fed
from torchmetrics_lite import MetricCollection
from torchmetrics_lite.detection import DetectionConfusionMatrix, MeanAveragePrecision, load_coco

IDS = ["street", "007", 5, 10**30, None, 'a "b"\n汽车\udc80', "", np.str_("x.jpg")]


def missed(*ids):
    return [image([], scores=[]) for _ in ids], [image([B], image_id=one) for one in ids]


def worst(metric):
    return [one["image_id"] for one in sorted(metric.worst_images(99), key=lambda one: one["index"])]


def test_ids_come_back_as_they_were_given():
    assert worst(fed(MeanAveragePrecision(), missed(*IDS))) == IDS
    assert worst(fed(MeanAveragePrecision(), *map(missed, IDS), missed("street"))) == IDS


def test_ids_survive_merging_and_saving():
    metric = fed(MeanAveragePrecision(), missed(*IDS[:3]))
    metric.merge(fed(MeanAveragePrecision(), missed(*IDS[3:])))
    torch.save(metric.state_dict(), file := io.BytesIO())
    loaded = MeanAveragePrecision()
    loaded.load_state_dict(torch.load(io.BytesIO(file.getvalue()), weights_only=True))
    member = fed(
        MetricCollection({"a": MeanAveragePrecision(), "b": MeanAveragePrecision(class_metrics=True)}), missed(*IDS)
    )["b"]
    assert worst(metric) == worst(loaded) == worst(pickle.loads(pickle.dumps(metric))) == worst(member) == IDS


def each_rank_learns_the_others_ids(rank, size):
    assert worst(fed(MeanAveragePrecision(), missed(*([1, 2], IDS)[rank]))) == [1, 2, *IDS]


def test_ids_survive_the_merging_of_ranks(tmp_path):
    assert not any(run_on_ranks([each_rank_learns_the_others_ids], 2, tmp_path).values())


def test_text_ids_of_files_reach_the_metric_and_its_messages():
    box = {"image_id": "street", "category_id": 1, "bbox": B}
    assert worst(fed(MeanAveragePrecision(), load_coco({"annotations": [box]}, []))) == ["street"]
    with pytest.raises(ValueError, match=r"\(image_id 'street'\)"):
        MeanAveragePrecision().update([image([B], scores=[np.nan])], [image([B], image_id="street")])


def test_text_ids_break_ties_alphabetically():
    for hit, miss, expected in [("a", "b", 1), ("b", "a", 0.5), ("b", "c", 1), ("c", "b", 0.5), (9, "a", 1)]:
        target = [image([], image_id=miss), image([B], image_id=hit)]
        assert MeanAveragePrecision()([image([B], scores=[0.5])] * 2, target)["map"] == expected


def test_boxes_in_fractions_have_no_size():
    scene = [[{key: one[key] for key in one.keys() - {"area"}} for one in side] for side in random_scene(0)]
    fractions = [[{**one, "boxes": one["boxes"] / 512} for one in side] for side in scene]
    with pytest.warns(UserWarning, match="fractions of the image"):
        result = MeanAveragePrecision()(*fractions)
    expected = MeanAveragePrecision()(*scene)
    assert_same(result, expected | {key: -1 for key in expected if key.endswith(("small", "medium", "large"))})
    with pytest.raises(ValueError, match="count pixels"):
        MeanAveragePrecision(protocol="voc")(*fractions)
    sized = [
        [{**one, "area": (one["boxes"][:, 2:] - one["boxes"][:, :2]).prod(1) * 512**2} for one in side]
        for side in fractions
    ]
    assert_same(MeanAveragePrecision()(*sized), expected)
    pixel = [image([[0, 0, 1, 1]], scores=[1.0])]
    assert MeanAveragePrecision()(pixel, pixel)["map_small"] == 1


def test_a_list_of_names_is_never_read_by_a_wrong_place():
    perfect = [image([B, B], [1, 2], scores=[0.9, 0.8])]
    metric, confusion = (fed(make(), (perfect, perfect)) for make in (MeanAveragePrecision, DetectionConfusionMatrix))
    for labels in (["cat", "dog"], ["none", "cat", "dog"], {1: "cat", 2: "dog"}):
        legend = metric.plot(labels=labels)[1].get_legend()
        assert [text.get_text() for text in legend.get_texts()][1:] == ["cat (1): 1.000", "dog (1): 1.000"]
        assert [text.get_text() for text in confusion.plot(labels=labels)[1].get_yticklabels()][:2] == ["cat", "dog"]
    with pytest.raises(ValueError, match="dict from class id to name"):
        metric.plot_f1(labels=["cat"])


def test_an_undefined_figure_is_not_drawn_as_minus_one():
    metric = MeanAveragePrecision()
    _, ax = metric.plot([torch.tensor(0.5), torch.tensor(-1.0), -1])
    assert_same(ax.lines[0].get_ydata(), [0.5, np.nan, np.nan])
