"""A training step, against arithmetic written out and against torch's own counter on a real run."""

import copy
import functools

import pytest
import torch
import torch.nn.functional as F
from torch import nn
from torch.nn.attention import SDPBackend, sdpa_kernel
from torch.utils.checkpoint import CheckpointPolicy, checkpoint, create_selective_checkpoint_contexts
from torch.utils.flop_counter import FlopCounterMode

import profiler
from tests.profiler.helpers import Net, conv, count, fc, image, quietly

FC = 5 * 16 * 16  # on `rows()`
step = functools.partial(count, train=True)


def rows():
    return torch.randn(5, 16)


def backward_macs(report):
    return {name: figures.macs for name, figures in report.backward.by_module().items() if figures.macs}


def torchs_count(model, *inputs):
    """Right where there are no groups, and where nothing is fused."""
    with FlopCounterMode(display=False) as counter:
        output = copy.deepcopy(model).train()(*inputs)
        (output[0] if isinstance(output, tuple) else output).sum().backward()
    return counter.get_total_flops() // 2


def test_the_phases_add_up():
    model = nn.Sequential(conv(), nn.BatchNorm2d(8), nn.ReLU(), nn.Flatten(), nn.Linear(512, 4))
    report = step(model, image())
    assert (report.forward.macs, report.backward.macs, report.recomputed_macs) == (20_480, 18_432 + 2 * 2048, 0)
    assert report.layers == report.forward.layers + report.backward.layers
    for name in ("macs", "flops", "other_flops", "activations", "weight_bytes", "output_bytes", "input_bytes"):
        assert getattr(report, name) == getattr(report.forward, name) + getattr(report.backward, name)
    assert report.forward.flops == profiler.profile(model, image(), fold_bn=False).flops
    assert [(row.folded, row.reason) for row in report.batchnorms] == [(False, "it is a training step")]
    assert [(row.name, row.operator) for row in report.backward.layers] == [
        *[("4", "aten.mm"), ("4", "aten.mm"), ("4", "aten.sum")],
        *[
            ("2", "aten.threshold_backward"),
            ("1", "aten.native_batch_norm_backward"),
            ("0", "aten.convolution_backward"),
        ],
    ]
    # The weight's gradient sums 64 products an element, and does not read the weight.
    last = report.layers[-1]
    assert (last.flops, last.weight_bytes, last.output_bytes) == (288 * (2 * 64 - 1), 0, 288 * 4)
    assert report.params == report.trainable_params == sum(row.params for row in report.layers) == 288 + 16 + 2052
    assert report.to_dict()["backward"]["macs"] == report.backward.macs
    assert profiler.profile(model.to("meta"), input_size=(1, 4, 10, 10), train=True) == report


@pytest.mark.parametrize(
    ("frozen", "needs_input", "expected"),
    [
        ([], False, {"0": 1, "1": 2, "2": 2}),
        ([], True, {"0": 2, "1": 2, "2": 2}),
        ([0], False, {"1": 1, "2": 2}),
        ([1], False, {"0": 1, "1": 1, "2": 2}),
        ([1, 2], False, {"0": 1, "1": 1, "2": 1}),
        ([0, 1, 2], True, {"0": 1, "1": 1, "2": 1}),
    ],
)
def test_a_gradient_counts_only_if_it_is_needed(frozen, needs_input, expected):
    model = nn.Sequential(fc(), fc(), fc())
    for index in frozen:
        model[index].requires_grad_(False)
    report = step(model, rows().requires_grad_(needs_input))
    assert backward_macs(report) == {"": FC * sum(expected.values())} | {k: FC * n for k, n in expected.items()}
    assert report.trainable_params == 256 * (3 - len(frozen))
    assert report.by_module()["1"].trainable_params == 256 * (1 not in frozen)


def test_an_input_that_has_a_graph_needs_its_gradient():
    x = fc()(rows())
    assert step(fc(), x).backward.macs == 2 * FC
    writes = Net(lambda m, batch: m.fc(batch["x"].relu_()), fc=fc())
    assert step(writes, {"x": x}).backward.macs == 2 * FC
    assert len(profiler.measure(writes, {"x": x}, train=True, repeats=2).times) == 2


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("action", [profiler.profile, profiler.memory])
def test_layers_that_a_step_skips_are_named(action):
    def forward(m, x):
        for layer in m.layers:
            x = x if layer in m.dropped else layer(x)
        return x

    model = Net(forward, layers=nn.ModuleList([fc(), fc(), fc().requires_grad_(False), fc()]), spare=fc(), dropped=[])
    action(model, rows(), train=True)
    model.dropped.append(model.layers[1])
    with pytest.warns(UserWarning, match=r"no gradient to layers\.1, so") as caught:
        action(model, rows(), train=True)
    assert caught[0].filename == __file__


def test_work_without_gradients_and_unused_outputs_have_no_backward():
    def forward(m, x):
        with torch.no_grad():
            target = m.teacher(x)
        return {"loss": F.mse_loss(m.student(x), target), "other": m.unused(x)}

    report = step(Net(forward, teacher=fc(), student=fc(), unused=fc()), rows())
    assert (report.forward.macs, backward_macs(report)) == (3 * FC, {"": FC, "student": FC})


def test_a_write_into_a_view_passes_its_gradient_on():
    def forward(m, x):
        out = torch.zeros(2, 5, 16)
        out[1] = m.fc(x)
        return out

    assert step(Net(forward, fc=fc()), rows()).backward.macs == FC


@pytest.mark.parametrize(
    ("layer", "shape"),
    [
        (nn.Conv1d(4, 6, 3, groups=2, stride=2), (2, 4, 9)),
        (nn.Conv3d(2, 4, (1, 2, 3), dilation=2, groups=2), (1, 2, 3, 5, 7)),
        (nn.ConvTranspose2d(4, 6, 3, stride=2, groups=2), (2, 4, 5, 5)),
        (nn.Conv2d(4, 4, 3, padding="same", padding_mode="reflect"), (4, 6, 6)),
        (nn.Linear(7, 3), (7,)),
        (Net(lambda m, x: torch.einsum("bij,jk->kbi", x, m.w), w=nn.Parameter(torch.ones(4, 6))), (2, 3, 4)),
        (Net(lambda m, x: torch.einsum("i,j->ij", x, m.w), w=nn.Parameter(torch.ones(4))), (3,)),
        (Net(lambda m, x: torch.outer(x, m.w), w=nn.Parameter(torch.ones(4))), (3,)),
        (Net(lambda m, x: x.dot(m.w), w=nn.Parameter(torch.ones(4))), (4,)),
        (Net(lambda m, x: x @ m.w, w=nn.Parameter(torch.ones(4))), (4,)),
        (Net(lambda m, x: x @ m.w, w=nn.Parameter(torch.ones(4))), (3, 4)),
        (Net(lambda m, x: m.w @ x, w=nn.Parameter(torch.ones(5, 3))), (2, 3, 4)),
        (Net(lambda m, x: torch.linalg.vecdot(x, m.w), w=nn.Parameter(torch.ones(4))), (3, 4)),
    ],
)
def test_each_factors_gradient_costs_the_forward(layer, shape):
    for needs_input in (False, True):
        report = step(layer, torch.randn(shape, requires_grad=needs_input))
        assert report.backward.macs == (1 + needs_input) * report.forward.macs > 0


@pytest.mark.parametrize("points", [5, 50])
def test_distances_have_no_macs_in_either_pass(points):
    model = Net(lambda m, x: torch.cdist(x, m.codes), codes=nn.Parameter(torch.ones(points, 16)))
    report = step(model, rows())
    assert (report.macs, report.forward.other_flops, report.backward.other_flops) == (0, *[3 * 5 * points * 16] * 2)


def spelt_out(q, k, v, **_):
    return (q @ k.mT).softmax(-1) @ v


@pytest.mark.parametrize("place", ["cpu", "meta"])
@pytest.mark.parametrize("backend", [SDPBackend.MATH, SDPBackend.FLASH_ATTENTION, None])
@pytest.mark.parametrize(("needs", "products"), [("qkv", 4), ("qv", 3), ("k", 2), ("v", 1)])
def test_attention_is_four_products_by_any_back_end(place, backend, needs, products):
    inputs = tuple(torch.randn(2, 4, 10, 8, device=place, requires_grad=name in needs) for name in "qkv")
    attend = spelt_out if backend is None else F.scaled_dot_product_attention
    with sdpa_kernel(backend or SDPBackend.MATH):
        report = profiler.profile(Net(lambda _, *qkv: attend(*qkv, is_causal=True)), inputs, train=True, strict=True)
    assert (report.forward.macs, report.backward.macs) == (2 * 6400, products * 6400)


@pytest.mark.parametrize("options", [{}, {"dropout_p": 0.5}, {"attn_mask": torch.ones(10, 6, dtype=torch.bool)}])
def test_grouped_query_attention_gives_one_report_on_any_device(options):
    model = Net(lambda _, *qkv: F.scaled_dot_product_attention(*qkv, enable_gqa=True, **options))
    inputs = [torch.randn(1, heads, length, 8, requires_grad=True) for heads, length in ((4, 10), (2, 6), (2, 6))]
    report = step(model, tuple(inputs))
    assert report.backward.macs == 4 * (4 * 10 * 6 * 8)
    assert profiler.profile(model, tuple(t.detach().to("meta").requires_grad_() for t in inputs), train=True) == report


def test_a_layer_whose_hooks_never_run_gets_its_backward():
    model = Net(lambda m, x: m.attention(x, x, x, need_weights=False)[0], attention=nn.MultiheadAttention(16, 2))
    macs = backward_macs(step(model, rows()))
    assert (macs["attention.out_proj"], macs["attention"]) == (2 * FC, 2 * FC + 3 * FC + 4 * 5 * 5 * 16)
    scripted = quietly(torch.jit.script, nn.Sequential(fc(), nn.ReLU(), fc()))
    assert backward_macs(step(scripted, rows())) == {"": 3 * FC, "0": FC, "2": 2 * FC}
    assert all(parameter.grad is None for parameter in scripted.parameters())


@pytest.mark.filterwarnings("ignore:LSTM with projections")
@pytest.mark.parametrize("frozen", ["none", "l0", "hh"])
@pytest.mark.parametrize("kind", [nn.RNN, nn.GRU, nn.LSTM, functools.partial(nn.LSTM, proj_size=3)])
def test_recurrent_layers_as_torch_counts_them_step_by_step(kind, frozen, monkeypatch):
    model, x = kind(4, 6, num_layers=2, bidirectional=True), torch.randn(5, 2, 4)
    for name, parameter in model.named_parameters():
        parameter.requires_grad_(frozen not in name)
    report = step(model, x, loss=lambda output: output[0].sum())
    monkeypatch.setattr(torch.backends.mkldnn, "enabled", False)
    assert report.macs == torchs_count(model, x)


class Product(torch.autograd.Function):
    @staticmethod
    def forward(ctx, x, weight):
        ctx.save_for_backward(x, weight)
        return x @ weight.T

    @staticmethod
    def backward(ctx, gradient):
        x, weight = ctx.saved_tensors
        return gradient @ weight, gradient.T @ x


def own_function():
    return Net(lambda m, x: Product.apply(x, m.weight), weight=nn.Parameter(torch.ones(16, 16)))


def test_an_autograd_function_of_ones_own():
    assert backward_macs(step(nn.Sequential(own_function(), fc()), rows())) == {"": 4 * FC, "0": 2 * FC, "1": 2 * FC}


@pytest.mark.parametrize("reentrant", [False, True])
def test_checkpointing_is_reported_apart(reentrant):
    def build(wrap):
        def inner(m, x):
            return wrap(lambda x: Product.apply(m.body(x) @ m.weight, m.weight).tanh(), x)

        block = Net(inner, body=nn.Sequential(fc(), nn.ReLU(), fc()), weight=nn.Parameter(torch.ones(16, 16)))
        return nn.Sequential(fc(), block, fc())

    plain = step(build(lambda function, x: function(x)), rows())
    report = step(build(functools.partial(checkpoint, use_reentrant=reentrant)), rows())
    assert (report.macs, report.recomputed_macs) == (plain.macs, 4 * FC) == (17 * FC, 4 * FC)
    assert backward_macs(report) == backward_macs(plain)
    assert {name: part.macs for name, part in report.recomputed.by_module().items() if part.macs} == {
        **{"": 4 * FC, "1": 4 * FC, "1.body": 2 * FC, "1.body.0": FC, "1.body.2": FC}
    }


def test_checkpointing_recomputes_only_what_it_needs():
    model = Net(lambda m, x: checkpoint(m.body, x, use_reentrant=False), body=nn.Sequential(fc(), fc(), fc()))
    report = step(model, rows())
    assert report.recomputed_macs == 2 * FC  # nothing needs the last output
    assert report.macs + report.recomputed_macs == torchs_count(model, rows())
    attention = Net(lambda _, q: checkpoint(F.scaled_dot_product_attention, q, q, q, use_reentrant=False))
    assert step(attention, torch.randn(1, 2, 10, 8, requires_grad=True)).recomputed_macs == 3200


def test_selective_checkpointing():
    def keep_products(_, operator, *args, **kwargs):
        return (
            CheckpointPolicy.MUST_SAVE if operator is torch.ops.aten.mm.default else CheckpointPolicy.PREFER_RECOMPUTE
        )

    contexts = functools.partial(create_selective_checkpoint_contexts, keep_products)
    body = nn.Sequential(fc(), nn.Tanh(), fc(), nn.Tanh())
    report = step(Net(lambda m, x: checkpoint(m.body, x, use_reentrant=False, context_fn=contexts), body=body), rows())
    assert (report.macs, report.recomputed_macs, report.recomputed.other_flops) == (5 * FC, 0, 2 * 80)


def test_a_gradient_penalty():
    def forward(m, x):
        (slope,) = torch.autograd.grad(m.body(x).sum(), x, create_graph=True)
        return slope.square()

    model, x = Net(forward, body=nn.Sequential(fc(), nn.Tanh(), fc())), rows().requires_grad_()
    assert step(model, x).macs == 9 * FC  # the forward 2, its slope 2, and their gradients 3 and 2


@pytest.mark.parametrize("by", ["input", "computed input", "parameters"])
def test_a_loss_that_differentiates_by_what_it_holds(by):
    model, source = nn.Sequential(nn.Linear(5, 7), nn.Tanh(), nn.Linear(7, 1)), torch.randn(3, 5, requires_grad=True)
    x = source * 2 if by == "computed input" else source
    held = list(model.parameters()) if by == "parameters" else [x]

    def loss(output):
        return sum(slope.square().sum() for slope in torch.autograd.grad(output.sum(), held, create_graph=True))

    first, second = 3 * 5 * 7, 3 * 7
    # The forward, the slopes, and the backward of both, in which the output itself has no part.
    expected = {"parameters": 6 * first + 5 * second}.get(by, (first + second) * 2 + 4 * first + second)
    assert step(model, x, loss=loss).macs == expected == (735 if by == "parameters" else 693)
    assert profiler.memory(model, x, train=True, loss=loss).gradients == 4 * (35 + 7 + 7)
    assert len(profiler.measure(model, x, train=True, loss=loss, repeats=2).times) == 2
    assert all(tensor.grad is None for tensor in [source, *model.parameters()])


def test_the_loss_is_counted_and_keeps_its_own_gradients():
    head = fc()
    head.weight.grad = kept = torch.ones(16, 16)
    report = step(fc(), rows(), loss=lambda output: F.cross_entropy(head(output), torch.arange(5)))
    assert (report.forward.macs, report.backward.macs, report.params) == (2 * FC, 3 * FC, 256)
    assert head.weight.grad is kept
    assert kept.sum() == 256


@pytest.mark.parametrize("place", ["cpu", "meta"])
def test_autocast(place):
    model = nn.Sequential(fc(), nn.LayerNorm(16), fc()).to(place)
    report = profiler.profile(model, input_size=(5, 16), train=True, autocast=torch.bfloat16, strict=True)
    assert (report.dtype, report.macs) == ("bfloat16", 5 * FC)
    norm = next(row for row in report.layers if row.operator == "aten.layer_norm")
    assert norm.output_bytes == 80 * (2 if place == "cpu" else 4)  # CUDA normalises in float32
    products = [row.weight_bytes for row in report.layers if row.macs]
    assert sorted(products) == [0, 0, 512, 512, 512]  # each reads the cast weight, except for the weights' gradients
    assert not torch.is_autocast_enabled("cuda")
    assert profiler.profile(model, input_size=(5, 16)).dtype == "float32"


@pytest.mark.parametrize(
    "action",
    [
        functools.partial(profiler.profile, execute=False),
        functools.partial(profiler.profile, execute=True),
        functools.partial(profiler.measure, repeats=2),
        profiler.memory,
    ],
)
def test_the_model_is_left_as_it_was_with_its_gradients_hooks_and_graphs(action):
    model = nn.Sequential(nn.ReLU(inplace=True), own_function(), nn.BatchNorm1d(16), nn.Dropout(), fc()).eval()
    model[4].weight.grad = kept = torch.ones(16, 16)
    calls, before, parameters = [], copy.deepcopy(model.state_dict()), list(model.parameters())
    for parameter in parameters:
        parameter.register_post_accumulate_grad_hook(calls.append)
    source = rows().requires_grad_()
    x, random_state = source.exp(), torch.get_rng_state()
    action(model, x, train=True)
    torch.testing.assert_close(model.state_dict(), before, rtol=0, atol=0)
    assert all(new is old for new, old in zip(model.parameters(), parameters, strict=True))
    assert [parameter.grad for parameter in parameters[:-1]] == [None] * 3
    assert (model[4].weight.grad is kept, kept.sum(), calls, source.grad) == (True, 256, [], None)
    assert not any(module.training for module in model.modules())
    assert torch.equal(torch.get_rng_state(), random_state)
    x.sum().backward()  # its graph is whole


def test_a_compiled_model_is_timed_compiled_under_a_wrapper():
    graphs = []
    model = torch.compile(Net(lambda m, x: m.fc(x) + 1, fc=fc()), backend=lambda graph, _: graphs.append(1) or graph)
    profiler.measure(nn.DataParallel(model), rows(), repeats=1)
    assert graphs == [1]


def test_a_step_is_timed_and_placed_under_the_roof():
    body = nn.Sequential(nn.Linear(16, 16), nn.Dropout(), nn.TransformerEncoderLayer(16, 2, 32))
    model = Net(lambda m, x: checkpoint(m.body, x, use_reentrant=False), body=body)
    with torch.no_grad():
        report, timed = step(model, rows()), profiler.measure(model, rows(), train=True, repeats=2)
    roof = profiler.roofline(report, profiler.Hardware(1e12, 1e11), timed)
    assert (roof.flops, len(timed.layers)) == (report.flops + report.recomputed.flops, len(report.layers))
    assert sum(bool(layer.measured_seconds) for layer in roof.layers) >= sum(bool(row.flops) for row in report.layers)
    assert timed.peak_bytes > 4 * report.params  # the gradients


@pytest.mark.parametrize(
    ("options", "error", "message"),
    [
        ({"loss": "mse"}, TypeError, "loss must be a function"),
        ({"loss": torch.sum, "train": False}, ValueError, "pass train=True"),
        ({"loss": torch.abs}, ValueError, r"one element, not float32\[5, 16\]"),
        ({"loss": lambda output: 1.0}, ValueError, "one element, not 1.0"),
        ({"model": fc().requires_grad_(False)}, ValueError, "nothing to train"),
        ({"autocast": torch.int8}, ValueError, "autocast must be"),
        ({"loss": functools.partial(F.mse_loss, target=fc()(rows()))}, ValueError, "detach it"),
    ],
)
def test_bad_arguments_are_named(options, error, message):
    with pytest.raises(error, match=message):
        profiler.profile(**{"model": fc(), "inputs": rows(), "train": True, **options})


def test_a_backward_without_a_formula_is_named():
    with pytest.warns(profiler.UncountedWarning):
        report = profiler.profile(Net(lambda m, x: torch.fft.rfft(m.fc(x)).abs(), fc=fc()), rows(), train=True)
    assert report.backward.uncounted == {"aten._fft_c2c": 1}
