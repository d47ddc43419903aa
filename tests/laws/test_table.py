"""The comparison that the laws rest on overlooks nothing."""

import numpy as np
import pytest
import torch

from tests.laws.table import assert_same

T, NAN = torch.tensor, float("nan")

DIFFERENT = {
    "a key": ({"a": 1, "b": 2}, {"a": 1}),
    "a key inside": ([{"a": {"b": 1, "c": 2}}], [{"a": {"b": 1}}]),
    "every key": ({"a": 1}, {}),
    "another key": ({"a": 1}, {"b": 1}),
    "a dict and a tensor": ({}, T([])),
    "a dict and a list": ({0: 0}, [0]),
    "an item": ([1, 2], [1]),
    "an item of a tensor": (T([1, 2]), [1]),
    "every item": ([], [1]),
    "a dimension": (T([1.0]), 1.0),
    "a shape that broadcasts": (torch.ones(2, 2), torch.ones(2)),
    "the shape of no values": ([], torch.ones(0, 4)),
    "None and NaN": (None, NAN),
    "NaN and a number": (T(NAN), 0),
    "the sign of infinity": (np.inf, -np.inf),
    "a value": ({"a": (T(1.0), T(2.0))}, {"a": [1, 2 + 1e-8]}),
}


@pytest.mark.parametrize("pair", DIFFERENT.values(), ids=DIFFERENT)
def test_a_difference_is_found_on_either_side(pair):
    for ours, expected in (pair, pair[::-1]):
        with pytest.raises(AssertionError):
            assert_same(ours, expected)


def test_containers_and_the_order_of_keys_may_differ():
    ours = {"a": (T([1, 2]), T(NAN)), "b": [], "c": None, "d": [T(0.5), T(1.0)]}
    assert_same(ours, {"d": np.array([0.5, 1 + 1e-10]), "c": None, "b": (), "a": [[1.0, 2.0], NAN]})
