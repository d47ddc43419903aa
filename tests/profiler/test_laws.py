"""The model is left as it was; the report does not depend on how it was got; nothing is a silent zero."""

import copy
import dataclasses
import functools
import gc
import pickle
import random
import subprocess
import sys
import weakref
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
import torch
import torch.distributed as dist
from torch import nn

import profiler
from profiler import Cost
from tests.profiler.helpers import Net, conv, count, fc, image, quietly


class Restless(nn.Module):
    """Changes all that a forward can change."""

    def __init__(self, fails=False):
        super().__init__()
        self.body = nn.Sequential(nn.ReLU(inplace=True), conv(), nn.BatchNorm2d(8), nn.Dropout())
        self.body[3].eval()
        self.register_buffer("steps", torch.zeros(2))
        self.register_buffer("cache", None)
        self.fails, self.calls, self.history, self.scale = fails, 0, {"outputs": []}, nn.Parameter(torch.ones(1))

    def train(self, mode=True):
        self.scale.data += 0 if mode else 1
        return super().train(mode)

    def forward(self, x, log):
        self.calls += 1
        self.steps[0] += 1
        self.last = self.cache = y = self.body(x) + torch.rand(1) + random.random() + np.random.rand()
        self.history["outputs"].append(y)
        log.append(y)
        norm = self.body[2]
        nn.functional.batch_norm(y, norm.running_mean, norm.running_var, training=True)
        if self.fails:
            raise KeyError("its own error")
        return y


def state_of(model, *inputs):
    modules = [
        (name, {key: (id(value), len(value) if isinstance(value, dict) else 0) for key, value in vars(module).items()})
        for name, module in model.named_modules()
    ]
    tensors = [(t.tolist(), t.requires_grad) for t in [*model.state_dict(keep_vars=True).values(), *inputs]]
    hooks = len(nn.modules.module._global_forward_hooks) + len(nn.modules.module._global_forward_pre_hooks)
    rng = torch.get_rng_state().tolist(), random.getstate(), np.random.get_state()[1].tolist(), np.random.get_state()[2]
    return modules, tensors, hooks, rng, torch.is_grad_enabled()


@pytest.mark.parametrize("fails", [False, True])
@pytest.mark.parametrize(
    "action",
    [profiler.profile, functools.partial(profiler.profile, execute=True), profiler.fold_batchnorm],
    ids=["shapes", "real", "fold"],
)
def test_the_model_its_inputs_and_the_random_state_are_left_alone(action, fails):
    model, x, log = Restless(fails), image(), []
    before = state_of(model, x)
    if fails:
        with pytest.raises(KeyError, match="its own error"):
            action(model, (x, log))
    else:
        action(model, (x, log))
    assert state_of(model, x) == before
    assert (log, model.history, model.cache) == ([], {"outputs": []}, None)


@pytest.mark.filterwarnings("ignore::profiler.UncountedWarning")
@pytest.mark.parametrize(
    "action",
    [
        profiler.profile,
        functools.partial(profiler.profile, execute=True),
        functools.partial(profiler.measure, repeats=1),
        profiler.fold_batchnorm,
    ],
)
class TestStateOutsideOperators:
    def test_generators_and_arrays(self, action):
        def draw(m, x):
            m.calls += 1
            return x + torch.rand(1, generator=m.torch) + sum(source.random() for source in m.others) + m.calls[0]

        def build():
            others = [np.random.default_rng(0), np.random.RandomState(0), random.Random(0)]
            return Net(draw, torch=torch.Generator().manual_seed(0), others=others, calls=np.zeros(1))

        model, x = build(), torch.zeros(1)
        action(model, x)
        assert model(x) == build()(x)

    def test_writes_through_numpy(self, action):
        def write(m, x):
            m.seen.numpy()[0] = np.asarray(x)[0] = 1
            return x

        model, x = Net(write, seen=torch.zeros(2)), torch.zeros(2)
        action(model, x)
        assert not model.seen.any()
        assert not x.any()

    @pytest.mark.filterwarnings("ignore:The given NumPy array is not writable")
    def test_a_read_only_input_is_not_written(self, action, tmp_path):
        np.save(tmp_path / "x.npy", np.ones(4, "float32"))
        x = torch.from_numpy(np.load(tmp_path / "x.npy", mmap_mode="r"))
        action(Net(lambda m, x: x * float(x.detach().numpy().sum())), x)

    def test_gradients(self, action):
        def adapt(m, x):
            with torch.enable_grad():
                m.fc(x).sum().backward()
            return x

        model = Net(adapt, fc=nn.Linear(4, 4))
        model.fc.weight.grad = torch.zeros(4, 4)
        action(model, torch.ones(1, 4))
        assert not model.fc.weight.grad.any()
        assert model.fc.bias.grad is None


def test_a_replaced_weight_and_a_scripted_attribute_are_restored():
    def forward(m, x):
        m.fc.weight.data = m.fc.weight.data * 2
        return m.fc(x)

    class Counter(nn.Module):
        def __init__(self):
            super().__init__()
            self.calls = 0

        def forward(self, x):
            self.calls += 1
            return x + 1

    model = nn.Sequential(Net(forward, fc=fc()), quietly(torch.jit.script, Counter()))
    weight = model[0].fc.weight.clone()
    assert count(model, torch.randn(1, 16)).macs == 256
    assert torch.equal(model[0].fc.weight, weight)
    assert (model[1].calls, model[1].training) == (0, True)


def test_a_lazy_model_stays_lazy():
    model = nn.Sequential(nn.LazyConv2d(8, 3), nn.LazyBatchNorm2d(), nn.Flatten(), nn.LazyLinear(2))
    state = torch.get_rng_state()
    report = count(model, torch.ones(1, 4, 10, 10))
    assert (report.macs, report.params, report.other_flops) == (18_432 + 1024, 296 + 16 + 1026, 0)
    assert all(model[index].has_uninitialized_params() for index in (0, 1, 3))
    assert torch.equal(torch.get_rng_state(), state)


def test_tensors_that_outlive_the_forward_have_their_values():
    table = functools.cache(lambda size: torch.arange(size).float().cos())
    model, x, seen = Net(lambda m, x: m.fc(x) * table(16), fc=fc()), torch.randn(1, 16), []
    model.fc.register_forward_hook(lambda module, args, output: seen.append(output))
    profiler.profile(model, x, execute=False)
    expected = x @ model.fc.weight.T
    torch.testing.assert_close(seen[0] + 0, expected)
    for values in (seen[0].tolist(), seen[0].numpy(), pickle.loads(pickle.dumps(seen[0])), copy.deepcopy(seen[0])):
        np.testing.assert_allclose(values, expected.detach(), atol=1e-6)
    output = model(x)
    torch.testing.assert_close(output, expected * torch.arange(16.0).cos())
    output.sum().backward()
    assert count(model, x).macs == 256


def test_the_model_is_not_kept_alive():
    model = nn.Sequential(conv(), nn.BatchNorm2d(8))
    weight = weakref.ref(model[0].weight)
    profiler.profile(model, image())  # a first call may import modules, whose frames linger
    gc.collect()
    gc.disable()
    try:
        report = profiler.profile(model, image())
        del model
        assert weight() is None
    finally:
        gc.enable()
    assert pickle.loads(pickle.dumps(report)) == report


def mixed_model():
    def forward(m, x):
        tokens = m.stem(x).flatten(2).transpose(1, 2) + torch.zeros(64, 8).to(x.device)
        return m.lstm(m.encoder(tokens))[0].contiguous().reshape(-1)

    stem = nn.Sequential(conv(), nn.BatchNorm2d(8), nn.ReLU())
    encoder = nn.TransformerEncoderLayer(8, 2, 16, batch_first=True)
    return Net(forward, stem=stem, encoder=encoder, lstm=nn.LSTM(8, 8, batch_first=True))


def test_the_report_is_the_same_in_any_mode_and_on_any_device(device):
    model, x = mixed_model(), image()
    expected = count(model, x, execute=False)
    for mode in (torch.no_grad, torch.inference_mode, torch.enable_grad):
        with mode():
            assert count(model.eval(), x) == count(model.train(), x.clone()) == expected
    with torch.inference_mode():
        born_in_inference = mixed_model()
    assert count(born_in_inference, x) == expected
    assert count(model.to(memory_format=torch.channels_last), x) == expected
    assert count(model.to(device), x.to(device)) == expected
    assert profiler.profile(model.to("meta"), x) == profiler.profile(model, input_size=x.shape) == expected
    with torch.device("meta"):
        assert profiler.profile(mixed_model(), image()) == expected


def test_shapes_alone_need_no_memory():
    x = torch.zeros(1).expand(10**6, 4, 1002, 1002)  # its output would take 32 TB
    assert profiler.profile(conv(), x).macs == 10**6 * 8 * 1000 * 1000 * 36


def test_a_forward_sees_its_real_device():
    model = Net(lambda m, x: m.fc(x) if m.fc(x).device.type == "cpu" else x, fc=fc())
    assert count(model, torch.randn(1, 16), execute=False).macs == 512


def fill_then_count(m, x, mask):
    lengths = torch.zeros(2, dtype=torch.long)
    lengths[1:] += mask.sum()
    return m.fc(m.fc(x)[: lengths.tolist()[1]])


def step_then_slice(m, x, mask):
    m.step += 3
    return m.fc(m.fc(x)[: m.step])


@pytest.mark.parametrize(
    "forward",
    [
        lambda m, x, mask: m.fc(m.fc(x)[: int(mask.sum())]),
        lambda m, x, mask: m.fc(m.fc(x)[:3] if not mask.all() else x),
        lambda m, x, mask: m.fc(x[: m.fc(x).new_ones(3).sum().long().item()]),
        lambda m, x, mask: m.fc(m.fc(x)[mask.clone().unsqueeze_(1).nonzero()[:, 0]]),
        lambda m, x, mask: m.fc(m.fc(x)[mask]),
        fill_then_count,
        step_then_slice,
    ],
)
def test_values_that_no_layer_computes_are_worked_out_from_shapes(forward):
    model, inputs = Net(forward, fc=fc(), step=torch.tensor(0)), (torch.randn(5, 16), torch.arange(5) < 3)
    expected = count(model, inputs, execute=False)
    assert (expected.macs, model.step) == ((5 + 3) * 256, 0)
    assert profiler.profile(model.to("meta"), inputs) == expected


def swallowing(m, x):
    try:
        rows = int((m.fc(x)[:, 0] > 0).sum())
    except Exception:
        rows = 0
    return m.fc(x[:rows])


@pytest.mark.parametrize(
    "forward",
    [
        lambda m, x: m.fc(x[m.fc(x)[:, 0] > 0]),
        lambda m, x: [m.fc(row) for row, y in zip(x, m.fc(x).tolist(), strict=True) if y[0] > 0],
        swallowing,
    ],
)
def test_a_course_that_depends_on_a_layers_values_gets_a_real_run(forward):
    model, x = Net(forward, fc=fc()), torch.randn(9, 16)
    assert count(model, x).macs == (9 + int((model.fc(x)[:, 0] > 0).sum())) * 256
    with pytest.raises(RuntimeError, match=r"execute=False.*depends on values"):
        profiler.profile(model, x, execute=False)
    with pytest.raises(ValueError, match="build the model on a real device"):
        profiler.profile(model.to("meta"), x)


@dataclasses.dataclass(slots=True)
class Batch:
    features: torch.Tensor


def test_every_form_of_input():
    class Keywords(nn.Linear):
        def forward(self, features, *, repeats=1):
            return [super(Keywords, self).forward(features) for _ in range(repeats)]

    x, keywords = torch.randn(1, 16), Keywords(16, 16, bias=False)
    reports = [
        count(fc(), (x,)),
        count(fc(), input_size=(1, 16)),
        count(keywords, kwargs={"features": x}),
        count(keywords, {"features": x}),
        count(Net(lambda m, batch: m.fc(batch["x"]), fc=fc()), {"x": x}),
        count(Net(lambda m, items: m.fc(items[1]), fc=fc()), [None, x]),
        count(Net(lambda m, batch: m.fc(batch.features), fc=fc()), Batch(x)),
        count(Net(lambda m, a, b: m.fc(b), fc=fc()), input_size=[(3,), (1, 16)]),
    ]
    assert {(report.macs, report.weight_bytes, report.input_bytes) for report in reports} == {(256, 1024, 64)}
    assert count(keywords, x, kwargs={"repeats": 3}).macs == 3 * 256
    assert count(fc().double(), input_size=(1, 16)).weight_bytes == 2048


def test_wrappers_do_not_change_the_report(tmp_path):
    model = nn.Sequential(conv(), nn.BatchNorm2d(8))
    expected = count(model, image())
    dist.init_process_group("gloo", store=dist.FileStore(str(tmp_path / "store"), 1), rank=0, world_size=1)
    try:
        assert count(torch.compile(nn.parallel.DistributedDataParallel(model)), image()) == expected
    finally:
        dist.destroy_process_group()
    assert count(nn.DataParallel(model), image()) == expected
    assert count(nn.Sequential(torch.compile(model[0]), model[1]), image()) == expected
    assert count(quietly(torch.jit.script, model), image()) == expected


@pytest.mark.parametrize(
    ("arguments", "error", "message"),
    [
        ({}, ValueError, "give the model's inputs"),
        ({"inputs": torch.ones(16), "input_size": (16,)}, ValueError, "not both"),
        ({"input_size": 16}, ValueError, "must be a shape"),
        ({"input_size": (-1, 16)}, ValueError, "must be a shape"),
        ({"inputs": torch.Size([1, 16])}, TypeError, r"input_size=\(1, 16\)"),
        ({"inputs": torch.ones(16), "kwargs": [1]}, TypeError, "kwargs must be a dict"),
        ({"inputs": torch.ones(16), "formulas": {fc(): len}}, TypeError, "a module class"),
        ({"inputs": torch.ones(16), "formulas": {nn.Linear: 3}}, TypeError, "must be a function"),
        ({"inputs": torch.ones(16), "formulas": {nn.Linear: lambda *_: 3}}, TypeError, "must return a profiler.Cost"),
        ({"inputs": torch.ones(16), "formulas": {nn.Linear: lambda *_: Cost(-1)}}, ValueError, "not negative"),
        ({"inputs": torch.ones(16).double()}, RuntimeError, "dtype"),
        ({"model": nn.Linear, "inputs": torch.ones(16)}, TypeError, "must be a torch.nn.Module"),
    ],
)
def test_bad_arguments_are_named(arguments, error, message):
    with pytest.raises(error, match=message):
        profiler.profile(**{"model": fc(), **arguments})


@pytest.mark.parametrize("place", ["cpu", "meta"])
@pytest.mark.parametrize("last", [nn.Linear(7, 2), nn.Conv2d(3, 2, 1), nn.BatchNorm2d(3), nn.LayerNorm(3)])
def test_a_failing_forward_gives_its_own_error_with_the_place_and_the_shapes(last, place):
    model = nn.Sequential(conv(), nn.Sequential(copy.deepcopy(last))).to(place)
    with pytest.raises(RuntimeError) as caught:
        profiler.profile(model, image())
    assert f"in '1.0' ({type(last).__name__}) with input float32[1, 8, 8, 8]" in str(caught.value)
    assert "Sequential(float32[1, 4, 10, 10])" in str(caught.value)
    if place == "cpu":
        with pytest.raises(RuntimeError) as own:
            model(image())
        assert str(caught.value).startswith(str(own.value))


@torch.library.custom_op("tml_test::mystery", mutates_args=())
def mystery(x: torch.Tensor) -> torch.Tensor:
    return x @ x.T


def behind_the_dispatcher(_, x):
    out = torch.empty(3)
    out.numpy()[:] = 1
    return out + 1


def in_a_thread(m, x):
    with ThreadPoolExecutor(1) as pool:
        return pool.submit(m.fc, x).result()


@pytest.mark.parametrize(
    ("forward", "uncounted"),
    [
        (lambda _, x: mystery(x) + mystery(x), {"tml_test.mystery": 2}),
        (lambda _, x: torch.fft.rfft(x), {"aten.fft_rfft": 1}),
        (lambda _, x: torch.eye(3).to_sparse() @ x, {"aten.matmul": 1, "aten.to_sparse": 1}),
        (lambda _, x: torch.from_numpy(x.numpy() @ x.numpy().T), {"work outside PyTorch, after Tensor.numpy": 2}),
        (behind_the_dispatcher, {"a kernel outside PyTorch's dispatcher": 1}),
        (in_a_thread, {"Linear in another thread": 1}),
    ],
)
def test_what_cannot_be_counted_is_named(forward, uncounted):
    model, x = Net(forward, fc=fc()), torch.randn(3, 16)
    with pytest.warns(profiler.UncountedWarning):
        report = profiler.profile(model, x)
    assert report.uncounted == uncounted
    assert all(f"{name} x {calls}" in str(report) for name, calls in uncounted.items())
    with pytest.raises(profiler.UncountedError, match=next(iter(uncounted))):
        profiler.profile(model, x, strict=True)


@pytest.mark.parametrize("key", [mystery, torch.ops.tml_test.mystery, "tml_test.mystery", "tml_test::mystery"])
def test_a_formula_for_an_operator(key):
    formulas = {key: lambda args, output: Cost(macs=output.numel() * args[0].shape[1])}
    report = count(Net(lambda _, x: mystery(x)), torch.randn(3, 16), formulas=formulas)
    assert (report.macs, report.flops, report.output_bytes) == (144, 288, 36)


def test_a_formulas_key_is_never_ignored_for_its_spelling():
    def macs(key):
        return profiler.profile(fc(), input_size=(1, 16), formulas={key: lambda *_: profiler.Cost(macs=1)}).macs

    assert macs("aten.linear.default") == 1
    for key in ("linear", "Linear", "aten.liner"):
        with pytest.raises(ValueError, match="not an operator's name"):
            macs(key)


def test_a_formula_for_a_module_replaces_all_inside_it():
    def sparse(module, args, output):
        return Cost(macs=len(args[0]) * int(module.fc.weight.count_nonzero()), other_flops=7)

    inner = Net(lambda m, x: torch.fft.fft(m.fc(x)).real, fc=fc())
    inner.fc.weight.data[4:] = 0
    report = count(nn.Sequential(inner, fc()), torch.randn(2, 16), formulas={Net: sparse})
    assert [(row.name, row.macs, row.other_flops) for row in report.layers] == [("0", 128, 7), ("1", 512, 0)]
    assert report.params == sum(row.params for row in report.layers) == 512


def test_frozen_torchscript_has_its_parameters_and_hides_nothing():
    scripted = quietly(torch.jit.script, nn.Sequential(conv(), nn.ReLU()).eval())
    assert count(quietly(torch.jit.freeze, scripted), image()).params == 288
    report = quietly(profiler.profile, quietly(torch.jit.optimize_for_inference, scripted), image(64))
    assert report.uncounted or report.macs == 62 * 62 * 288


def test_importing_loads_nothing_heavy():
    heavy = {"rich", "matplotlib", "torchvision", "timm", "torch._dynamo", "sympy", "torchmetrics_lite"}
    code = f"import sys, torch; old = set(sys.modules); import profiler; print((set(sys.modules) - old) & {heavy})"
    assert subprocess.run([sys.executable, "-c", code], capture_output=True, text=True).stdout == "set()\n"
