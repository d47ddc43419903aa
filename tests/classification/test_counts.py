import numpy as np
import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st
from sklearn import metrics as sk

import torchmetrics_lite as tml
from tests.classification.reference import count_metric
from tests.laws.rows_counts import FUNCTIONS
from tests.laws.table import assert_same, fed
from torchmetrics_lite import functional as F

THREE = {"task": "multiclass", "num_classes": 3}


@settings(max_examples=300)
@given(st.sampled_from(list(FUNCTIONS)), st.sampled_from(["binary", "multiclass", "multilabel"]), st.data())
def test_small_lopsided_batches_equal_scikit_learn(name, task, data):
    def pick(*values):
        return data.draw(st.sampled_from(values))

    torch.manual_seed(data.draw(st.integers(0, 999)))
    size, classes, extra = pick(1, 2, 5, 30), pick(2, 3, 7), pick((), (2,), (2, 2))
    options = {"task": task, "num_classes" if task == "multiclass" else "num_labels": classes}
    options.update({} if task == "multiclass" else {"threshold": pick(0.5, 0.25)})
    if task == "binary":
        del options["num_labels"]
    if name != "ConfusionMatrix":
        options["average"] = pick("micro", "macro", None, *["weighted"] * (name != "StatScores"))
        options.update(zero_division=pick(0, 1), **({"beta": pick(0.5, 3)} if name == "FBetaScore" else {}))
        options.update({"top_k": pick(1, 2)} if task == "multiclass" else {})
    shape = (size, classes, *extra) if task == "multilabel" else (size, *extra)
    target = torch.randint(pick(1, 2, classes) if task == "multiclass" else pick(1, 2), shape)
    preds = torch.randint(5, (size, classes, *extra) if task == "multiclass" else shape).double() / 4  # many ties
    preds = preds * 8 - 3 if pick(False, True) else preds
    if task == "multiclass" and pick(False, True):
        options["ignore_index"] = 1
        target.view(-1)[0] = 0
    weight = pick(None, torch.randint(1, 5, (size,)).double() / 2)
    ours = getattr(F, FUNCTIONS[name])(preds, target, sample_weight=weight, **options)
    assert_same(ours, count_metric(name, preds, target, weight, **options))


def test_logits_one_sample_at_a_time():
    batches = [([logit], [label]) for logit, label in zip([-2, 0.3, 0.4, 3.0], [0, 1, 1, 1], strict=True)]
    assert fed(tml.Accuracy("binary"), *[(torch.tensor(p).float(), t) for p, t in batches]).compute() == 1


@pytest.mark.parametrize(("top", "dtype"), [(1.0000001, torch.float32), (1.0078125, torch.bfloat16)])
def test_rounding_does_not_make_logits(top, dtype):
    assert F.binary_accuracy(torch.tensor([0.1, 0.2, 0.9, top], dtype=dtype), [0, 0, 1, 1]) == 1


def test_from_logits_overrides_the_guess():
    assert F.binary_recall([0.3, 0.4], [1, 1], from_logits=True) == 1
    assert F.binary_recall([0.3, 4.0], [1, 1], from_logits=False) == 0.5


def test_what_does_not_count_neither_makes_logits_nor_raises():
    assert F.binary_recall([0.3, 9.0, np.nan], [1, -1, -1], ignore_index=-1) == 0
    assert F.binary_recall([0.3, 9.0, np.nan], [1, 1, 7], sample_weight=[1, 0, 0]) == 0


@pytest.mark.parametrize("dtype", [torch.float32, torch.float64])
def test_a_score_at_the_threshold_is_negative(dtype):
    assert F.binary_recall(torch.tensor([0.3], dtype=dtype), [1], threshold=0.3) == 0
    assert F.binary_recall(torch.tensor([0.0, 5.0], dtype=dtype), [1, 1]) == 0.5


def test_infinite_and_huge_logits_are_valid():
    assert F.binary_accuracy([-np.inf, np.inf], [0, 1]) == 1
    assert F.accuracy([[-np.inf, np.inf, 0], [-np.inf] * 3], [1, 0], **THREE) == 1
    assert F.binary_accuracy(torch.tensor([20.0, 30.0]), [0, 1], threshold=1 - 1e-11) == 1


def test_the_ignored_class_is_not_in_the_macro_mean():
    assert F.recall([1, 1, 0, 2], [1, 1, 2, 2], **THREE, average="macro", ignore_index=0) == 0.75


def test_zero_division_of_nan_leaves_the_class_out():
    preds, target = [0, 0, 1], [0, 2, 1]
    expected = sk.precision_score(target, preds, average="macro", zero_division=np.nan)
    assert F.precision(preds, target, **THREE, average="macro", zero_division=np.nan) == expected == 0.75


def test_accuracy_of_no_samples_is_nan():
    assert F.accuracy([0, 1], [9, 9], **THREE, ignore_index=9).isnan()


@pytest.mark.parametrize(
    ("preds", "target", "message"),
    [
        ([3], [0], r"`preds` has 1 label\(s\) such as 3, but labels must be whole numbers from 0 to 2"),
        ([0, 0], [255, 1], r"`target` has 1 label\(s\) such as 255.*`ignore_index`"),
        ([0], [-1], "`target`.*-1"),
        ([0], [0.5], "`target`.*0.5"),
        ([0], [np.nan], "`target`.*nan"),
        ([0.7], [0], "`preds`.*0.7.*class dimension"),
        ([[np.nan] * 3], [0], "`preds` has NaN in 1 sample"),
        ([[9, 0, np.nan]], [0], "`preds` has NaN"),
        (torch.zeros(2, 4), [0, 0], r"\(2, 4\).*needs \(2, 3\)"),
        (torch.zeros(2, 5, 3), torch.zeros(2, 5), "movedim"),
        (torch.zeros(2), torch.zeros(2, 1), "squeeze"),
        (torch.zeros(2, 3, 5), torch.zeros(2, 1, 5), r"target\.squeeze\(1\)"),
        (torch.zeros(2), torch.zeros(2, 3), r"order is \(preds, target\)"),
        (torch.full((2, 3), 0.3), torch.eye(3)[:2], "one-hot"),
        ([[1, 0, 0]], [0], "float scores"),
        (["a"], [0], "`preds` must be a tensor"),
        (torch.zeros(1, dtype=torch.cfloat), [0], "real"),
    ],
)
def test_bad_input(preds, target, message):
    with pytest.raises(ValueError, match=f"Accuracy: .*{message}"):
        tml.Accuracy(**THREE).update(preds, target)


@pytest.mark.parametrize("weight", [[-1, 1], [np.nan, 1], [np.inf, 1], [1, 1, 1], [[1, 1]]])
def test_bad_weights(weight):
    with pytest.raises(ValueError, match="`sample_weight`"):
        F.accuracy([0, 1], [0, 1], **THREE, sample_weight=weight)


@pytest.mark.parametrize(
    "option",
    [
        {"task": "regression"},
        {"num_classes": None},
        {"num_classes": 1},
        {"average": "samples"},
        {"top_k": 4},
        {"top_k": 0},
        {"ignore_index": 0.5},
        {"multidim_average": "local"},
        {"zero_division": "warn"},
        {"from_logits": "yes"},
        {"dist_sync_on_step": "yes"},
        {"threshold": 2, "task": "binary"},
    ],
    ids=str,
)
def test_bad_options(option):
    with pytest.raises(ValueError, match=f"`{next(iter(option))}`"):
        tml.Precision(**{**THREE, **option})


def test_counts_go_past_what_float32_holds():
    metric = tml.StatScores("multiclass", num_classes=2)
    metric.update(torch.ones(2**24, dtype=torch.uint8), torch.ones(2**24, dtype=torch.uint8))
    assert fed(metric, *[([1], [1])] * 100).compute()[0] == 2**24 + 100


def test_many_classes_take_linear_memory():
    metric = tml.Accuracy("multiclass", num_classes=50_000, average="macro")
    assert metric([49_999, 7, 7], [49_999, 7, 8]) == pytest.approx(2 / 3)
    assert sum(tensor.nbytes for tensor in metric.state_dict().values()) < 2e6
    with pytest.raises(ValueError, match=r"20\.0 GB.*StatScores"):
        tml.ConfusionMatrix("multiclass", num_classes=50_000)


@pytest.mark.parametrize("dtype", [np.uint8, np.int8, np.int16, np.uint16, np.int32, ">i8", np.float32])
def test_arrays_and_narrow_labels(dtype):
    target = np.array([100, 0, 99], dtype)[::-1]
    target.flags.writeable = False
    matrix = F.multiclass_confusion_matrix(
        np.array([100, 0, 100], dtype), target, 101, ignore_index=-156
    )  # 100 mod 256
    assert matrix.nonzero().tolist() == [[0, 0], [99, 100], [100, 100]]


def test_multilabel_weights_by_sample_position_or_element():
    preds, target = torch.rand(4, 2, 3), torch.randint(2, (4, 2, 3))
    weight = torch.rand(4, 3, dtype=torch.float64)
    right = ((preds > 0.5) == target) * weight[:, None]
    for given_weight in (weight, weight[:, None].expand(4, 2, 3)):
        assert_same(F.multilabel_accuracy(preds, target, 2, sample_weight=given_weight), right.sum() / weight.sum() / 2)


def test_a_micro_average_needs_no_class_count():
    metric = tml.classification.MulticlassAccuracy(average="micro")
    assert fed(metric, ([1000, 3], [1000, 4]), ([[0.0, 1.0]], [1])).compute() == pytest.approx(2 / 3)
    with pytest.raises(ValueError, match="`target`"):
        metric.update([[0.0, 1.0]], [2])
