"""What a roofline chart writes covers nothing, as matplotlib itself measures it."""

import dataclasses
import itertools
import math
import random

import pytest
import torch
from torch import nn

import profiler
from profiler._speed.plot import plot_layers, plot_models
from profiler._speed.point import RooflinePoint

pyplot = pytest.importorskip("matplotlib.pyplot")
MACHINE = profiler.Hardware(peak_flops=1e12, bandwidth=1e11)


@pytest.fixture(autouse=True)
def close_figures():
    yield
    pyplot.close("all")


def point(name, intensity, share=None, size=1):
    """Work of that intensity, which reaches `share` of its bound if that is given."""
    work = RooflinePoint(
        name=name, kind="", hardware=MACHINE, flops=int(1e6 * size * intensity), memory_bytes=size * 10**6
    )
    return dataclasses.replace(work, measured_seconds=share and work.seconds / share)


def clear_labels(figure):
    """The labels, after a check that they and the legend are in the frame and off all markers and each other."""
    figure.draw_without_rendering()
    ax = figure.axes[0]
    labels = [text for text in ax.texts if text.get_text()]
    boxes = [artist.get_window_extent() for artist in (ax.get_legend(), *labels)]
    frame, roof = ax.get_window_extent(), ax.lines[0].get_path().transformed(ax.transData)
    for box in boxes:
        assert frame.contains(*box.min)
        assert frame.contains(*box.max)
        assert not roof.intersects_bbox(box, filled=False)
        for markers in ax.collections:
            for centre, area in zip(ax.transData.transform(markers.get_offsets()), markers.get_sizes(), strict=True):
                assert not box.padded(math.sqrt(area) / 2 * figure.dpi / 72).contains(*centre)
    assert not any(one.overlaps(other) for one, other in itertools.combinations(boxes, 2))
    return [label.get_text() for label in labels]


def test_the_legend_leaves_a_slow_compute_bound_layer_in_sight():
    layers = [point("slow", 200, share=0.002, size=50), point("fast", 3, share=0.9)]
    figure = plot_layers(point("net", 50, share=0.01), layers, "model", None, None)
    assert sorted(clear_labels(figure)) == ["fast", "slow"]


def test_the_axes_grow_when_every_corner_has_a_point():
    rates = itertools.product((0.1, 0.3, 1, 300, 1000), (1e8, 1e9, 1e10, 1e11, 1e12))
    layers = [point("layer", x, share=rate / point("", x).attainable_flops) for x, rate in rates]
    assert clear_labels(plot_layers(point("net", 50, share=0.5), layers, "model", None, None))


@pytest.mark.parametrize(("count", "is_measured"), [(4, True), (30, False)])
def test_every_model_of_a_comparison_is_named(count, is_measured):
    draw = random.Random(0)
    names = [f"a_model_of_size_{number}" for number in range(count)]
    models = [(name, point("", draw.uniform(5, 60), draw.uniform(0.1, 1) if is_measured else None)) for name in names]
    assert sorted(clear_labels(plot_models(models, None, None))) == sorted(names)


def test_identical_layers_share_a_label_and_a_long_name_is_shortened():
    layers = [point(f"blocks.{number}.fc", 40) for number in range(12)] + [point("very." * 60 + "long", 40)]
    labels = clear_labels(plot_layers(point("net", 40), layers, "model", None, None))
    assert labels[0] == "blocks.[0-11].fc x12"
    assert [label[:3] + label[-9:] for label in labels[1:]] == ["...very.long"]


def test_a_label_without_room_is_left_out_with_a_warning():
    figure, ax = pyplot.subplots(figsize=(3, 3))
    with pytest.warns(UserWarning, match="no room for these labels: wide"):
        plot_models([("small", point("", 3)), ("wide" * 17, point("", 30))], None, ax)
    assert clear_labels(figure) == ["small"]


def test_backward_layers_have_their_own_marker():
    model = nn.Sequential(nn.Linear(64, 64), nn.ReLU(), nn.Linear(64, 8))
    roof = profiler.roofline(profiler.profile(model, torch.ones(4, 64), train=True), MACHINE)
    figure = roof.plot()
    assert {"0", "0 (backward)"} <= set(clear_labels(figure))
    series = {markers.get_label(): markers for markers in figure.axes[0].collections}
    forward, backward = series["memory-bound forward layer"], series["memory-bound backward layer"]
    assert (len(forward.get_offsets()), len(backward.get_offsets())) == (2, 3)
    assert len(forward.get_paths()[0]) != len(backward.get_paths()[0])
    assert "whole step" in series
