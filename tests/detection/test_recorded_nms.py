"""Suppression inside a recorded model gives what it gives eagerly, also on inputs of other sizes."""

import io

import numpy as np
import onnxruntime
import pytest
import torch
from torch.testing import assert_close

from tests.detection.reference import grid_boxes
from torchmetrics_lite.detection import batched_nms, multiclass_nms, nms, soft_nms

pytestmark = [
    pytest.mark.filterwarnings("error::torch.jit.TracerWarning"),
    pytest.mark.skipif(torch.__version__ < "2.10", reason="older releases lack some of these routes"),
]


class Call(torch.nn.Module):
    def __init__(self, function):
        super().__init__()
        self.function = function

    def forward(self, boxes, scores, labels):
        return self.function(boxes, scores, labels)


def labelled(boxes, scores, labels):
    return (batched_nms(boxes[0, :, 0], scores[0, :, 0], labels, 0.25, score_threshold=0),)


def hard(boxes, scores, labels):
    images = multiclass_nms(boxes, scores, score_threshold=0.25, iou_threshold=0.6, max_detections=20)
    return *labelled(boxes, scores, labels), *images[0].values(), images[1]["labels"]


def hard_and_soft(boxes, scores, labels):
    first = boxes[0, :, 0], scores[0, :, 0].abs()
    return *hard(boxes, scores, labels), nms(*first, 0.5), *soft_nms(*first, idxs=labels)


def inputs(n, dtype=torch.float32):
    """Scores and IoUs tie and fall on the thresholds. Some boxes are empty or inverted, and class ids are huge."""
    rng = np.random.default_rng(n)
    boxes = torch.tensor(grid_boxes(rng, 2 * n * 3, 1), dtype=dtype).view(2, n, 3, 4)
    boxes[:, 3::7] = boxes[:, 3::7].roll(2, -1)
    scores = torch.tensor(rng.choice([-2, -0.0, 0.0, 0.25, 0.5, 3], (2, n, 3)), dtype=dtype)
    return boxes, scores, torch.tensor(rng.choice([-5, 0, 2**62, 2**62 + 1], n))


def any_number_of_boxes():
    n = torch.export.Dim("n")
    return {1: n}, {1: n}, {0: n}


def saved_and_loaded(program, library):
    library.save(program, file := io.BytesIO())
    return library.load(io.BytesIO(file.getvalue()))


def exported(model, example, strict=False):
    program = torch.export.export(model, example, dynamic_shapes=any_number_of_boxes(), strict=strict)
    return saved_and_loaded(program, torch.export).module()


ROUTES = {
    "export": exported,
    "strict export": lambda model, example: exported(model, example, strict=True),
    "compile": lambda model, _: torch.compile(model, fullgraph=True, dynamic=True, backend="eager"),
    "trace": lambda model, example: saved_and_loaded(torch.jit.trace(model, example), torch.jit),
}


@pytest.mark.parametrize("route", ROUTES)
def test_in_pytorch(route):
    model = Call(labelled if route == "strict export" else hard_and_soft)  # "compile" traces the others in its way
    recorded = ROUTES[route](model, inputs(9))
    for n in (9, 200, 2) if route == "compile" else (9, 200, 1, 0):
        assert_close(recorded(*inputs(n)), model(*inputs(n)), rtol=0, atol=0)
    boxes, scores, labels = inputs(9)
    scores[0, 4] = torch.nan
    with pytest.raises((ValueError, RuntimeError), match=r"`scores` holds NaN.* at box 4"):
        recorded(boxes, scores, labels)


def test_a_trace_refuses_shapes_that_do_not_fit():
    model = Call(lambda boxes, scores, _: tuple(image["labels"] for image in multiclass_nms(boxes, scores)))
    (boxes, scores, labels), traced = inputs(9), torch.jit.trace(model, inputs(5))
    for other in ((boxes[:, :1], scores), (boxes.repeat(2, 1, 1, 1), scores.repeat(2, 1, 1))):
        with pytest.raises(RuntimeError, match=r"do not agree|Expected 2 elements"):
            traced(*other, labels)


@pytest.mark.parametrize(("dynamo", "function"), [(True, labelled), (False, hard)])  # the first takes seconds a call
def test_in_onnxruntime(dynamo, function, tmp_path):
    model, path, names = Call(function).eval(), str(tmp_path / "model.onnx"), ["boxes", "scores", "labels"]
    axes = {"boxes": {1: "n"}, "scores": {1: "n"}, "labels": {0: "n"}}
    sizes = {"dynamic_shapes": any_number_of_boxes()} if dynamo else {"dynamic_axes": axes}
    torch.onnx.export(model, inputs(9), path, input_names=names, dynamo=dynamo, **sizes)
    session = onnxruntime.InferenceSession(path)

    def run(*given):
        results = session.run(None, {name: tensor.numpy() for name, tensor in zip(names, given, strict=True)})
        return [torch.from_numpy(result) for result in results]

    for n in (9, 200, 1, 0):
        assert_close(run(*inputs(n)), model(*inputs(n)), rtol=0, atol=0)
    boxes, scores, labels = inputs(30)
    assert_close(run(boxes, scores - 9, labels), model(boxes, scores - 9, labels))  # none reaches the threshold
    boxes[:, 28], scores[:, 29] = torch.inf, torch.nan
    assert_close(run(boxes, scores, labels), model(boxes[:, :28], scores[:, :28], labels[:28]))
