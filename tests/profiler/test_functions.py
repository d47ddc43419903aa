"""Functions and methods in place of a model, and the shapes of inputs."""

import asyncio
import copy
import functools
import pickle
import types
from concurrent.futures import ThreadPoolExecutor

import pytest
import torch
from torch import nn

import profiler
from tests.profiler.helpers import Net, count, quietly

X = torch.ones(1, 8)


class Towers(nn.Module):
    def __init__(self):
        super().__init__()
        self.image = nn.Sequential(nn.Linear(8, 4), nn.BatchNorm1d(4))  # which refuses one sample in train mode
        self.text = nn.Linear(8, 100)
        self.projection = nn.Parameter(torch.ones(4, 2))
        self.calls = 0

    def encode_image(self, x, repeats=1):
        self.calls += 1
        return sum(self.image(x) @ self.projection for _ in range(repeats))


PARAMS = 8 * 4 + 4 + 2 * 4 + 8 * 100 + 100 + 4 * 2
shared = types.ModuleType("shared")  # no search looks into a Python module
model = None  # a global that the helper below reads


def helper(x):
    return model.encode_image(x)


@pytest.mark.parametrize(
    ("name", "wrap"),
    [
        ("Towers.encode_image", lambda m: m.encode_image),
        ("Towers.encode_image", lambda m: functools.partial(m.encode_image, repeats=1)),
        ("Towers.encode_image", lambda m: torch.no_grad()(m.encode_image)),
        ("encode_image", lambda m: functools.partial(Towers.encode_image, m)),
        ("<lambda>", lambda m: lambda x: m.encode_image(x)),
        ("<lambda>", lambda m: lambda x, encode=m.encode_image, inner=m.image: encode(x)),
        ("<lambda>", lambda m: lambda x, idle=nn.Linear(9, 9): helper(x)),  # noqa: B008
    ],
)
def test_one_module_keeps_its_names_and_is_left_as_it_was(name, wrap, monkeypatch):
    towers = Towers()
    monkeypatch.setitem(globals(), "model", towers)
    report = count(wrap(towers), X)
    assert (report.name, report.macs, report.params) == (name, 8 * 4 + 4 * 2, PARAMS)
    assert [(layer.name, layer.kind, layer.folded) for layer in report.layers][:3] == [
        ("image.0", "Linear", False),
        ("image.1", "BatchNorm1d", True),
        ("", "matmul", False),
    ]
    assert towers.calls == 0
    assert all(module.training for module in towers.modules())


def test_inputs_are_given_as_to_a_forward():
    towers = Towers()
    assert profiler.profile(towers.encode_image, {"x": X, "repeats": 3}).macs == 3 * 40
    assert profiler.profile(towers.encode_image, input_size=(5, 8)).macs == 5 * 40
    assert profiler.profile(lambda: towers.encode_image(X)).macs == 40
    given = profiler.profile(Towers.encode_image, (towers, torch.ones(5, 8)))
    assert (given.macs, given.params, given.batch_size) == (5 * 40, PARAMS, 5)
    assert profiler.profile(torch.matmul, (X, X.T)).macs == 8
    with pytest.raises(ValueError, match="give the model's inputs"):
        profiler.profile(towers.encode_image)


def test_several_modules_are_named_after_what_holds_them():
    class Pipeline:
        def __init__(self):
            self.encoder, self.heads = nn.Linear(8, 4), [nn.Linear(4, 2), nn.Linear(4, 3)]
            self.spare, self.history = nn.Linear(9, 9), []

        def __call__(self, x):
            self.history.append(x)
            return [head(nn.ReLU()(self.encoder(x))) for head in self.heads]

    pipeline = Pipeline()
    for function in (pipeline, pipeline.__call__, lambda x: pipeline(x)):
        report = count(function, X)
        modules = {name: (figures.macs, figures.params) for name, figures in report.by_module().items()}
        assert modules == {"": (84, 61), "encoder": (64, 36), "heads_0": (8, 10), "heads_1": (12, 15)}
    assert not pipeline.history


def test_modules_that_only_a_run_shows_are_named_after_their_classes(monkeypatch):
    for name, module in {"a": nn.Linear(8, 8), "b": nn.Linear(8, 2), "c": nn.BatchNorm1d(2)}.items():
        monkeypatch.setattr(shared, name, module, raising=False)
    report = count(lambda x: shared.c(shared.b(shared.a(x))), X)
    assert [layer.name for layer in report.layers] == ["Linear", "Linear_2", "BatchNorm1d"]
    assert (report.params, shared.c.training) == (72 + 18 + 4, True)


def test_a_step_with_a_bare_parameter_and_a_loss_that_has_a_module():
    body, critic, weight = (
        nn.Sequential(nn.Linear(8, 4), nn.BatchNorm1d(4)),
        nn.Linear(2, 1),
        nn.Parameter(X[0].view(4, 2)),
    )
    before, x = copy.deepcopy(body.eval().state_dict()), torch.randn(3, 8)
    same = Net(lambda m, x: m.body(x) @ m.weight, body=body, weight=weight).eval()
    options = {"train": True, "loss": lambda y: critic(y).sum()}

    def function(x):
        return body(x) @ weight

    assert count(function, x, **options).layers == profiler.profile(same, x, **options).layers
    need, expected = (profiler.memory(form, x, **options) for form in (function, same))
    assert (need.to_dict(), need.largest_batch(1e5)) == (expected.to_dict(), expected.largest_batch(1e5))
    timed = profiler.measure(function, x, repeats=2, warmup=1, **options)
    assert [layer.name for layer in timed.layers][:1] == ["body.0"]
    torch.testing.assert_close(body.state_dict(), before)
    assert not body.training
    assert all(parameter.grad is None for parameter in (weight, *body.parameters(), *critic.parameters()))


def test_a_method_is_timed_and_sized():
    towers = Towers()
    assert profiler.measure(towers.encode_image, X, repeats=1, warmup=0).layers[0].name == "image.0"
    assert profiler.memory(towers.encode_image, X).weights == 4 * (PARAMS + 2 * 4) + 8
    assert towers.calls == 0


def test_lazy_and_scripted_modules():
    lazy = Net(lambda m, x: m.fc(x), fc=nn.LazyLinear(2))
    assert profiler.profile(lazy.forward, X).params == 18
    with pytest.raises(ValueError, match="call it once first"):
        profiler.profile(lambda x: lazy(x), X)
    assert lazy.fc.has_uninitialized_params()
    scripted = quietly(torch.jit.script, nn.Sequential(nn.Linear(8, 2)))
    with pytest.raises(TypeError, match=r"lambda \*x: model.forward"):
        profiler.profile(scripted.forward, X)
    assert profiler.profile(lambda *x: scripted.forward(*x), X).by_module()["0"].params == 18


def test_generate():
    transformers = pytest.importorskip("transformers")
    config = transformers.GPT2Config(vocab_size=20, n_embd=8, n_layer=1, n_head=2, bos_token_id=None, eos_token_id=None)
    gpt, ids = transformers.GPT2LMHeadModel(config), torch.ones(1, 5, dtype=torch.long)
    report = profiler.profile(gpt.generate, ids, kwargs={"max_new_tokens": 3}, strict=True)
    tokens, scores = 5 + 1 + 1, 5 * 5 + 6 + 7
    assert report.by_module()["transformer.h.0"].macs == tokens * 12 * 8 * 8 + scores * 2 * 8
    assert (report.params, gpt.training) == (gpt.num_parameters(), True)


def test_a_table_shows_input_shapes_on_request():
    def forward(model, x):
        return model.head(input=model.body(x).transpose(1, 2)) + 1

    body = nn.Sequential(nn.Embedding(9, 6), nn.Unflatten(2, (2, 3)), nn.Flatten(2))
    report = profiler.profile(Net(forward, body=body, head=nn.Linear(5, 4)), torch.ones(2, 5, dtype=torch.long))
    assert [layer.input_shape for layer in report.layers] == [(2, 5), (2, 5, 6), (2, 5, 2, 3), (2, 6, 5), (2, 6, 4)]
    lines = [line.split() for line in pickle.loads(pickle.dumps(report)).table(input_shapes=True).splitlines()]
    assert lines[0][:4] == ["Layer", "Kind", "Input", "Output"]
    assert lines[2][:4] == ["body", "Sequential", "2x5", "2x5x6"]
    assert lines[6][:4] == ["head", "Linear", "2x6x5", "2x6x4"]
    assert "Input" not in str(report)


def test_blocks_with_other_inputs_do_not_share_a_row():
    report = profiler.profile(nn.Sequential(nn.Flatten(), nn.Flatten()), input_size=(1, 2, 3))
    assert ("] x2" in report.table(), "] x2" in report.table(input_shapes=True)) == (True, False)


def test_work_that_is_put_off_does_not_count_as_nothing():
    model = nn.Linear(8, 3)

    def stream(x):
        yield from (model(x), model(x))

    class Streaming(nn.Linear):
        def forward(self, x):
            yield super().forward(x)

    async def answer(x):
        return model(x)

    for function in (stream, answer, lambda x: map(model, [x]), Streaming(8, 3)):
        with pytest.raises(TypeError, match="does its work only later"):
            profiler.profile(function, X)
    assert profiler.profile(lambda x: list(stream(x)), X).macs == 2 * 24
    assert profiler.profile(lambda x: asyncio.run(answer(x)), X).macs == 24


def test_a_module_in_another_thread_is_reported():
    model = nn.Linear(8, 3)
    with ThreadPoolExecutor(1) as pool, pytest.warns(profiler.UncountedWarning, match="another thread"):
        profiler.profile(lambda x: pool.submit(model, x).result(), X)
