import enum

import numpy as np
import pytest
import torch

from torchmetrics_lite.wrappers.keys import decoded, in_order, keys_of, spelling, texts_in


class Site(str, enum.Enum):
    LAB = "lab"


@pytest.mark.parametrize(
    ("given", "expected"),
    [
        (torch.tensor([3, -1], dtype=torch.int8), [3, -1]),
        (torch.tensor([True, False]), [1, 0]),
        (np.array([2**62, 0], np.uint64), [2**62, 0]),
        ([torch.tensor(4), torch.tensor([5])], [4, 5]),
        ((np.int32(1), 2**63 - 1), [1, 2**63 - 1]),
        (range(2), [0, 1]),
        ([], []),
        (np.array(["b", "a"]), ["b", "a"]),
        ([Site.LAB, np.str_("x")], ["lab", "x"]),
        (["", "1", "a\nb", "猫\0", "\udc80", "1"], ["", "1", "a\nb", "猫\0", "\udc80", "1"]),
    ],
)
def test_keys_come_back_as_they_were_given(given, expected):
    codes, texts = keys_of(given, "group", len(expected))
    assert codes.dtype == torch.int64
    assert [*map(repr, decoded(codes, texts))] == [*map(repr, expected)]
    assert decoded(codes, texts_in(torch.cat([spelling(texts)] * 2))) == expected


@pytest.mark.parametrize(
    "given",
    ["ab", 3, None, {1, 2}, [1, "a"], [1, None], [1.0, 2.0], torch.ones(2), [[1], [2]], [1, 2**63], [1, 2, 3]],
)
def test_bad_keys_are_named(given):
    with pytest.raises(ValueError, match="`site`"):
        keys_of(given, "site", 2)


def test_integers_come_before_text():
    assert in_order(["b", 10, "a", 9]) == [9, 10, "a", "b"]
