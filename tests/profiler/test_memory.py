"""Predicted memory, against arithmetic written out and against the live tensors of real runs."""

import copy
import functools
import inspect
import pickle
import sys
import types

import pytest
import torch
import torch.nn.functional as F
from torch import nn
from torch.nn.attention import SDPBackend, sdpa_kernel
from torch.utils.checkpoint import checkpoint

import profiler
from tests.profiler.helpers import Net, fc, quietly
from tests.profiler.live import real_peak

need_of = functools.partial(profiler.memory, train=True, execute=False)
WEIGHTS = 4 * (100 * 200 + 200 * 10)


def mlp():
    return nn.Sequential(nn.Linear(100, 200, bias=False), nn.ReLU(), nn.Linear(200, 10, bias=False))


def test_a_step_written_out():
    need = need_of(mlp(), input_size=(1000, 100), optimizer="adam")
    x, hidden = 4 * 1000 * 100, 4 * 1000 * 200
    assert (need.weights, need.gradients, need.optimizer, need.activations) == (
        WEIGHTS,
        WEIGHTS,
        2 * WEIGHTS,
        x + hidden,
    )
    # In the ReLU's backward: its output, the gradients into and out of it, the last weight's, the loss and its seed.
    assert need.peak == 3 * WEIGHTS + x + 3 * hidden + 4 * 2000 + 2 * 4
    assert need.peak_at == "the backward pass"
    modules = need.by_module()
    assert [modules[name].activations for name in "012"] == [x, hidden, 0]
    assert modules["2"] == profiler.Footprint(weights=8000, gradients=8000, optimizer=16_000, peak=32_000 + hidden)
    assert modules[""].to_dict() == need.to_dict()


def test_a_forward_written_out():
    need = profiler.memory(mlp(), input_size=(1000, 100))
    assert need.to_dict() == {
        **{"weights": WEIGHTS, "gradients": 0, "optimizer": 0, "activations": 0},
        "peak": WEIGHTS + 4 * 1000 * (100 + 2 * 200),
    }
    assert "Gradients" not in str(need)


def test_nothing_is_allocated():
    need = need_of(mlp(), input_size=(10**10, 100))  # 12 TB of activations
    assert need.activations == 4 * 10**10 * 300


def test_frozen_tied_and_unused_parameters_and_buffers():
    model = Net(lambda m, x: m.c(m.b(m.norm(m.a(x)))), a=fc(), norm=nn.BatchNorm1d(16), b=fc(), c=fc(), spare=fc())
    model.c.weight = model.b.weight
    model.a.requires_grad_(False)
    need = need_of(model, torch.ones(5, 16))
    assert (need.weights, need.gradients) == (4 * (3 * 256 + 4 * 16) + 8, 4 * (256 + 2 * 16))
    assert need.optimizer == 2 * need.gradients


def test_the_peak_has_targets_and_plain_attributes():
    rows, x, target = 4 * 5 * 16, torch.ones(5, 16), torch.ones(5, 16)
    model = Net(lambda m, x: m.fc(x) + m.table[:5] + m.table[5:10], fc=fc(), table=torch.ones(1000, 16))
    assert profiler.memory(model, x).peak == 1024 + 4 * 1000 * 16 + 3 * rows
    given = Net(lambda m, x, y: F.mse_loss(m.fc(x), y), fc=fc())
    assert need_of(fc(), x, loss=lambda output: F.mse_loss(output, target)).peak == need_of(given, (x, target)).peak


def test_a_sparse_tensor_takes_only_its_indices_and_values():
    model = fc()
    model.register_buffer("edges", torch.eye(100).to_sparse())
    model.register_buffer("rows", quietly(torch.eye(100).to_sparse_csr))
    assert profiler.memory(model, torch.ones(16)).weights == 1024 + 100 * (2 * 8 + 4) + 101 * 8 + 100 * (8 + 4)


def test_views_of_one_tensor_are_kept_once():
    def forward(m, x):
        left, right = m.fc(x).chunk(2, dim=1)
        return left * right

    assert need_of(Net(forward, fc=fc()), torch.ones(5, 16)).activations == 2 * 5 * 16 * 4


class Averaging(torch.optim.Optimizer):
    def __init__(self, parameters, copies):
        super().__init__(parameters, {})
        self.copies = copies

    @torch.no_grad()
    def step(self):
        for parameter in self.param_groups[0]["params"]:
            if not self.state[parameter]:
                self.state[parameter]["old"] = [parameter.half() for _ in range(self.copies)]
            if parameter.grad.norm() > 0:
                parameter -= parameter.grad


@pytest.mark.parametrize(
    ("make", "state"),
    [
        (torch.optim.SGD, 0),
        (functools.partial(torch.optim.SGD, momentum=0.9), WEIGHTS),
        (functools.partial(torch.optim.Adam, amsgrad=True), 3 * WEIGHTS),
        (functools.partial(torch.optim.AdamW, fused=True), 2 * WEIGHTS),
        (torch.optim.Adagrad, WEIGHTS),
        (torch.optim.Adafactor, 4 * (100 + 200 + 200 + 10)),
        (functools.partial(Averaging, copies=3), 3 * WEIGHTS // 2),
    ],
)
def test_ones_own_optimiser_is_asked_and_left_as_it_was(make, state):
    model, x = mlp(), torch.randn(4, 100)
    optimizer, steps = make(model.parameters()), []
    assert need_of(model, x, optimizer=make).optimizer == need_of(model, x, optimizer=optimizer).optimizer == state
    if "lr" in optimizer.defaults:
        optimizer.schedule = None, torch.optim.lr_scheduler.StepLR(optimizer, 1).state_dict()
    model(x).sum().backward()
    optimizer.step()
    optimizer.register_step_post_hook(lambda *_: steps.append(1))
    before = copy.deepcopy([model.state_dict(), optimizer.state_dict()["state"]])
    assert need_of(model, x, optimizer=optimizer).optimizer == state
    torch.testing.assert_close([model.state_dict(), optimizer.state_dict()["state"]], before, rtol=0, atol=0)
    assert not steps


def test_optimisers_by_name_by_size_and_for_a_part_of_the_model():
    model = mlp()
    given = [None, "sgd", "Adam", "adamw", 2, torch.optim.Adam(model[2].parameters())]
    states = [need_of(model, input_size=(4, 100), optimizer=optimizer).optimizer for optimizer in given]
    assert states == [0, 0, 2 * WEIGHTS, 2 * WEIGHTS, WEIGHTS // 2, 2 * 8000]


def test_a_gpus_optimiser_needs_room_for_all_parameters_at_once():
    model = nn.Sequential(*[nn.Linear(1000, 1000, bias=False, device="meta") for _ in range(10)])
    weights, rest = 4 * 10**7, 4 * 1000
    need = need_of(model, input_size=(1, 1000))
    assert (need.peak, need.peak_at) == (5 * weights + rest, "the optimiser's step")
    fused = need_of(model, input_size=(1, 1000), optimizer=functools.partial(torch.optim.AdamW, fused=True))
    assert fused.peak == pytest.approx(4 * weights, rel=1e-3)


def test_the_meta_device_keeps_what_a_gpu_keeps():
    inputs = tuple(torch.empty(2, 4, 100, 8, device="meta", requires_grad=True) for _ in "qkv")
    attention, size = Net(lambda _, *qkv: F.scaled_dot_product_attention(*qkv, dropout_p=0.1)), 4 * 2 * 4 * 100
    assert need_of(attention, inputs).activations == 4 * 8 * size + size  # with its output, and a sum for each query
    with sdpa_kernel(SDPBackend.MATH):
        assert need_of(attention, inputs).activations > 100 * size
    assert need_of(nn.Dropout(), inputs[0]).activations == inputs[0].numel()  # a byte an element


def test_the_meta_devices_autocast_has_no_rule_that_cudas_lacks():
    from profiler._trace.gpu_autocast import _RULED

    with_rules = torch._C._dispatch_get_registrations_for_dispatch_key("AutocastCUDA")
    families = {name.removeprefix("aten::").partition(".")[0] for name in with_rules}
    assert _RULED - families == {"lstm", "gru", "rnn_tanh", "rnn_relu", "_convolution_mode"}  # their parts have them


def convolutional(wrap):
    def block():
        body = nn.Sequential(
            nn.Conv2d(8, 8, 3, padding=1), nn.BatchNorm2d(8), nn.ReLU(inplace=True), nn.Conv2d(8, 8, 1)
        )
        return Net(lambda m, x: x + wrap(m.body, x), body=body)

    model = nn.Sequential(nn.Conv2d(3, 8, 3), block(), nn.MaxPool2d(2), block(), nn.Flatten(), nn.Linear(392, 10))
    return model, torch.randn(8, 3, 16, 16)


def transformer(wrap):
    def block():
        return Net(lambda m, x: wrap(m.body, x), body=nn.TransformerEncoderLayer(32, 4, 64, batch_first=True))

    return nn.Sequential(nn.Embedding(50, 32), block(), block(), nn.Linear(32, 50)), torch.randint(50, (4, 24))


@pytest.mark.parametrize("autocast", [None, torch.bfloat16])
@pytest.mark.parametrize("reentrant", [None, False, True])
@pytest.mark.parametrize("build", [convolutional, transformer])
def test_the_peak_is_that_of_a_real_loop(build, reentrant, autocast):
    model, x = build(lambda f, x: f(x) if reentrant is None else checkpoint(f, x, use_reentrant=reentrant))

    def loss(output):
        return output.float().square().mean()

    need = need_of(model, x, loss=loss, autocast=autocast)
    assert need.peak == pytest.approx(
        real_peak(model, x, loss, torch.optim.AdamW(model.parameters()), autocast), rel=0.02
    )
    executed = need_of(model, x, loss=loss, autocast=autocast, execute=True)
    assert executed.to_dict() == pytest.approx(need.to_dict(), rel=0.02)


@pytest.mark.skipif(torch.__version__ < "2.11", reason="an older oneDNN keeps a larger workspace")
@pytest.mark.parametrize(("width", "hidden"), [(64, 32), (16, 128)])
def test_the_peak_of_an_lstm_on_the_cpu_has_its_workspace(width, hidden):
    lstm = nn.LSTM(width, hidden, num_layers=2, batch_first=True, bidirectional=True)
    model, x = Net(lambda m, x: m.lstm(x)[0], lstm=lstm), torch.randn(16, 40, width)
    assert need_of(model, x, optimizer=None).peak == pytest.approx(real_peak(model, x, torch.sum), rel=0.05)


@pytest.mark.parametrize("build", [convolutional, transformer])
def test_activations_are_what_autograd_saves(build):
    (model, x), saved = build(lambda f, x: f(x)), {}

    def pack(tensor):
        saved[tensor.untyped_storage().data_ptr()] = tensor.untyped_storage()
        return tensor.detach()

    with torch.autograd.graph.saved_tensors_hooks(pack, lambda tensor: tensor):
        model(x)
    for weight in model.state_dict().values():
        saved.pop(weight.untyped_storage().data_ptr(), None)
    assert need_of(model, x).activations == pytest.approx(sum(storage.nbytes() for storage in saved.values()), abs=64)


@pytest.mark.parametrize("place", ["cpu", "meta"])
@pytest.mark.parametrize("limit", [1e5, 5e5, 3e6, 80e9])
def test_the_largest_batch_fits_and_the_next_does_not(place, limit):
    model = mlp().to(place)

    def at(batch):
        targets = torch.zeros(batch, dtype=torch.long, device=place)
        return need_of(model, input_size=(batch, 100), loss=lambda output: F.cross_entropy(output, targets))

    largest = at(3).largest_batch(limit)
    assert (largest == 0 or at(largest).peak <= limit) and at(largest + 1).peak > limit
    assert at(1).largest_batch(limit) == at(5000).largest_batch(limit) == largest


def test_the_largest_batch_of_several_inputs_with_time_first():
    def forward(m, batch):
        return m.fc(batch["x"] if batch["mask"].all() else batch["x"].exp()) * batch["scale"]

    def at(size):
        batch = {"x": torch.ones(7, size, 16), "mask": torch.ones(7, size), "scale": torch.ones(16)}
        return batch, need_of(Net(forward, fc=fc()), batch)

    batch, need = at(2)
    assert need.largest_batch(at(40)[1].peak, dim=1) == 40
    assert batch["x"].shape == (7, 2, 16)


def test_the_largest_batch_is_that_of_the_model_as_it_was_counted():
    body = nn.Sequential(*[nn.Sequential(fc(), nn.Tanh()) for _ in range(8)])
    model = Net(
        lambda m, x: checkpoint(m.body, x, use_reentrant=False) if m.saves else m.body(x), body=body, saves=False
    )
    need = need_of(model, input_size=(2, 16))
    largest = need.largest_batch(1e6)
    model.requires_grad_(False).saves = True
    assert need.largest_batch(1e6) == largest
    assert (model.saves, any(parameter.requires_grad for parameter in model.parameters())) == (True, False)
    saved = pickle.loads(pickle.dumps(need))
    assert saved == need
    with pytest.raises(ValueError, match="no model to count again"):
        saved.largest_batch(1e6)


def test_the_table():
    model = nn.Sequential(*[fc() for _ in range(12)], nn.Linear(16, 2, bias=False))
    lines = [" ".join(line.split()) for line in str(need_of(model, input_size=(5, 16))).splitlines()]
    assert lines[0] == "Layer Kind Weights Gradients Optimiser Activations At the peak"
    assert "x12 Linear 12.29 kB 12.29 kB 24.58 kB 3.840 kB" in lines[2]
    assert "fragmentation" in lines[-1]


@pytest.mark.parametrize(
    ("action", "error", "message"),
    [
        (lambda: need_of(fc(), torch.ones(16), optimizer="adamm"), ValueError, "one of sgd, adam, adamw"),
        (lambda: need_of(fc(), torch.ones(16), optimizer=-1), ValueError, "bytes for each parameter"),
        (lambda: need_of(fc(), torch.ones(16), optimizer=[]), TypeError, "must be a name"),
        (lambda: need_of(fc(), torch.ones(16), optimizer=len), TypeError, "must return an optimiser"),
        (lambda: need_of(fc(), torch.ones(16), optimizer=torch.optim.LBFGS), ValueError, "LBFGS cannot take a step"),
        (lambda: need_of(fc(), torch.ones(16), optimizer=torch.optim.SGD(fc().parameters())), ValueError, "none of"),
        (lambda: need_of(fc(), torch.ones(1, 16)).largest_batch("80GB"), ValueError, "number of bytes"),
        (lambda: need_of(fc(), torch.ones(16)).largest_batch(1e9), ValueError, "a batch of 32 cannot be counted"),
        (lambda: need_of(fc(), torch.ones(1, 16)).largest_batch(1e9, dim=2), ValueError, "dimension 2"),
    ],
)
def test_bad_arguments_are_named(action, error, message):
    with pytest.raises(error, match=message):
        action()


def wide_in_one_layer():
    sizes = [(32, 32), (32, 64), (64, 32), (32, 32), (32, 32)]
    return nn.Sequential(*[nn.Linear(*size, bias=False) for size in sizes]), torch.randn(2, 32)


OPTIMISERS = [
    kind
    for name, kind in vars(torch.optim).items()
    if isinstance(kind, type) and name not in ("Optimizer", "SparseAdam", "LBFGS")
]


@pytest.mark.parametrize("kind", OPTIMISERS)
def test_the_peak_of_each_of_torchs_optimisers_is_that_of_a_real_loop(kind, monkeypatch):
    choices = [{}, {"foreach": True}, {"fused": False}, {"fused": True}]
    model, x = wide_in_one_layer()
    on_meta = copy.deepcopy(model).to("meta")
    for options in (choice for choice in choices if choice.keys() <= inspect.signature(kind).parameters.keys()):
        make = functools.partial(kind, **options)
        real = real_peak(model, x, torch.sum, make(model.parameters()))
        assert need_of(model, x, optimizer=make).peak == pytest.approx(real, rel=0.005), options
        with monkeypatch.context() as patch:  # torch now chooses for the CPU as it does for a GPU
            patch.setattr(
                sys.modules["torch.optim.optimizer"], "_get_foreach_kernels_supported_devices", lambda: ["cpu"]
            )
            real = real_peak(model, x, torch.sum, make(model.parameters()))
        assert need_of(on_meta, x, optimizer=make).peak == pytest.approx(real, rel=0.005), options


def test_an_optimiser_that_loops_on_a_gpu_needs_room_for_a_few_parameters():
    model = nn.Sequential(*[nn.Linear(1000, 1000, bias=False, device="meta") for _ in range(10)])
    layer = 4 * 10**6

    def layers(make):
        return round(need_of(model, input_size=(1, 1000), optimizer=make).peak / layer, 1)

    # The last parameter's denominator is still held while the next one's root is taken and divided.
    assert layers(functools.partial(torch.optim.AdamW, fused=False)) == 40 + 3
    assert layers(torch.optim.Adafactor) < 20 + 4
    assert layers(lambda p: torch.optim.AdamW([{"params": p[:6], "fused": True}, {"params": p[6:]}])) == 40 + 4


@pytest.mark.parametrize("place", ["cpu", "meta"])
@pytest.mark.parametrize("table", [nn.Embedding, nn.EmbeddingBag])
@pytest.mark.parametrize(
    ("make", "state"), [(torch.optim.SparseAdam, 128_000), (torch.optim.Adagrad, 64_000), (torch.optim.SGD, 0)]
)
def test_sparse_gradients(make, state, table, place):
    model, rows = table(1000, 16, sparse=True), torch.arange(200).view(20, 10)
    real = real_peak(model, rows, torch.sum, make(model.parameters()))
    model.to(place)
    for optimizer in (make, make(model.parameters())):
        need = profiler.memory(model, rows, train=True, optimizer=optimizer)
        assert (need.optimizer, need.gradients) == (state, 200 * (8 + 4 * 16))
        if state or torch.__version__ >= "2.14":  # an older torch hides a bag's temporary tensors from the loop's watch
            assert need.peak == pytest.approx(real, rel=0.05)


class Offloaded(torch.autograd.Function):
    @staticmethod
    def forward(ctx, x):
        ctx.kept = x.to("cpu", non_blocking=True)
        return x.relu()

    @staticmethod
    def backward(ctx, gradient):
        return gradient * (ctx.kept.to(gradient.device) > 0)


@pytest.mark.parametrize("pin_memory", [False, True])
def test_what_is_saved_on_the_cpu_leaves_the_device(pin_memory):
    def offloading(m, x):
        with torch.autograd.graph.save_on_cpu(pin_memory):
            return m.body(x)

    body = nn.Sequential(*[nn.Sequential(nn.Linear(1024, 1024, device="meta"), nn.ReLU()) for _ in range(16)])
    of, rows = functools.partial(need_of, input_size=(65_536, 1024), optimizer=None), 4 * 65_536 * 1024
    need = of(Net(offloading, body=body))
    assert (of(body).activations, need.activations) == (17 * rows, 0)
    # In the first ReLU's backward: the input, that ReLU's output, and the gradients into and out of it.
    assert need.peak == pytest.approx(2 * need.weights + 4 * rows, rel=0.005)
    with torch.autograd.graph.save_on_cpu(pin_memory):
        assert of(body).peak == need.peak


def test_offloading_of_ones_own():
    model = Net(lambda m, x: Offloaded.apply(m.fc(x)), fc=fc().to("meta"))
    assert need_of(model, input_size=(5, 16)).activations == 4 * 5 * 16  # the input alone


def test_a_step_that_calls_torch_func():
    model, x = nn.Sequential(nn.Linear(16, 64), nn.Tanh(), nn.Linear(64, 1)), torch.randn(50, 16)

    def loss(output):
        return output.sum() + torch.func.grad(lambda x: model(x).sum())(x).square().sum()

    need = need_of(model, x, loss=loss, optimizer=None, execute=None)
    assert need.peak == pytest.approx(real_peak(model, x, loss), rel=0.02)
    assert need.largest_batch(need.peak) == 50


def test_the_scales_of_a_quantised_parameter_are_weights():
    class Packed(nn.Parameter):
        pass

    weight = Packed(torch.zeros(64, dtype=torch.uint8), requires_grad=False)
    weight.codes, weight.state = weight.data, types.SimpleNamespace(scales=torch.ones(2))
    assert profiler.memory(Net(lambda m, x: x, weight=weight), torch.ones(1)).weights == 64 + 2 * 4


@pytest.mark.parametrize("batch", [1, 3])
def test_the_largest_batch_of_a_decoding_step(batch, tmp_path):
    transformers = pytest.importorskip("transformers")
    sizes = {"vocab_size": 128_256, "hidden_size": 4096, "intermediate_size": 14_336, "num_key_value_heads": 8}
    layers = 32 if batch == 1 else 2  # Llama-3-8B, and a part of it
    transformers.LlamaConfig(**sizes, num_hidden_layers=layers, dtype="bfloat16").save_pretrained(tmp_path)
    need = profiler.compare([f"hf:{tmp_path}"], tokens=8192, batch=batch, decode=True, memory=True)[1].memory
    cache = layers * 2 * 8193 * 1024 * 2
    if batch == 1:
        assert need.largest_batch(80e9) == (80e9 - need.weights) // cache == 59
    else:
        assert need.largest_batch(need.weights + 10.5 * cache) == 10
