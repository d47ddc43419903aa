import importlib
import inspect
import sys
from unittest import mock

import pytest
import torch
from torch import nn

import profiler.thop.profile
from profiler.thop import clever_format, profile, profile_origin
from profiler.thop.profile import register_hooks
from profiler.thop.vision import basic_hooks, calc_func
from tests.profiler.helpers import Net, conv, fc, image, quietly

thop = quietly(pytest.importorskip, "thop")

PLAIN = {
    "conv": lambda: (nn.Sequential(conv(bias=True), nn.ReLU(), nn.MaxPool2d(2), nn.Conv2d(8, 8, 3, groups=4)), image()),
    "batch": lambda: (nn.Sequential(conv(stride=2), nn.Flatten(), nn.Linear(128, 3)), image(batch=3)),
    "tokens": lambda: (nn.Sequential(fc(), nn.Dropout(), nn.Sequential(fc(), nn.ReLU())), torch.randn(2, 7, 16)),
    "1d": lambda: (nn.Sequential(nn.Conv1d(2, 4, 5)), torch.randn(1, 2, 9)),
}


@pytest.mark.parametrize("case", PLAIN)
def test_equal_to_thop_on_plain_networks(case, capsys):
    model, x = PLAIN[case]()
    ours = profile(model, inputs=(x,), ret_layer_info=True)
    assert ours[:2] == profile(model, [x], None, False) == profile(model, x)
    assert (type(ours[0]), type(ours[1]), capsys.readouterr().out) == (float, float, "")
    assert ours == quietly(thop.profile, model, inputs=(x,), ret_layer_info=True, verbose=False)


def test_custom_ops(capsys):
    def count_net(module, x, y):
        module.total_ops += torch.DoubleTensor([3 * x[0].numel() + y.numel()])

    shared = Net(lambda _, x: torch.fft.fft(x).real)
    model, x = nn.Sequential(fc(), shared, Net(lambda m, x: m.again(x), again=fc())), torch.randn(2, 16)
    assert profile(model, (x,), custom_ops={Net: count_net}) == (512 + 2 * 128, 512)
    assert "count_net" in capsys.readouterr().out
    assert not hasattr(shared, "total_ops")
    assert quietly(thop.profile, model, (x,), custom_ops={Net: count_net}) == (512 + 2 * 128, 512)


def test_missing_rules_are_never_silent(capsys):
    with pytest.warns(UserWarning, match="aten.fft_fft"):
        profile(Net(lambda _, x: torch.fft.fft(x)), (torch.ones(4),), report_missing=True)
    assert "Cannot find rule for aten.fft_fft" in capsys.readouterr().out


@pytest.mark.parametrize("nums", [0, 1000, 1001.0, [4.089e9, 25_557_032], (2e12,), [1e6, 1e9, 3e15]])
def test_clever_format(nums):
    assert clever_format(nums) == thop.clever_format(nums)
    assert clever_format(nums, "%.3f") == thop.clever_format(nums, "%.3f")


THOP_HOOKS = importlib.import_module("thop.profile").register_hooks


@pytest.mark.parametrize("path", ["profile", "utils", "rnn_hooks", "vision.basic_hooks", "vision.calc_func"])
def test_each_of_thops_paths_has_its_functions(path):
    ours, theirs = {}, {}
    exec(f"from profiler.thop.{path} import *", ours)
    exec(f"from thop.{path} import *", theirs)
    for name, function in theirs.items():
        if inspect.isfunction(function):
            expected = [
                *inspect.signature(function).parameters,
                *(("stride", "min_cells") if name == "profile" else ()),
            ]
            assert list(inspect.signature(ours[name]).parameters) == expected
    assert profiler.thop.profile is profile is ours.get("profile", profile)


def test_the_table_of_rules_is_thops():
    ours, theirs = ({kind: hook.__name__ for kind, hook in table.items()} for table in (register_hooks, THOP_HOOKS))
    assert ours == theirs


def packed():
    return nn.utils.rnn.pack_sequence([torch.ones(5, 3), torch.ones(2, 3)])


LAYERS = [
    (nn.Conv1d(4, 6, 3, groups=2), (2, 4, 9)),
    (nn.Conv3d(2, 3, (1, 2, 3)), (2, 2, 4, 5, 6)),
    (nn.ConvTranspose2d(4, 6, 3, stride=2, groups=2), (2, 4, 5, 5)),
    (nn.Linear(5, 3), (2, 7, 5)),
    *((norm, (2, 4, 5, 5)) for norm in (nn.BatchNorm2d(4), nn.InstanceNorm2d(4), nn.LayerNorm(5))),
    *((unit, (2, 4, 7)) for unit in (nn.PReLU(), nn.LeakyReLU(), nn.ReLU(), nn.Softmax(1), nn.AvgPool1d(2))),
    (nn.AdaptiveAvgPool2d((3, 2)), (2, 4, 7, 5)),
    *((nn.Upsample(scale_factor=2, mode=mode), (2, 3, 4, 4)) for mode in ("nearest", "bilinear", "bicubic", "area")),
    (nn.Upsample(scale_factor=2, mode="linear"), (2, 3, 4)),
    *((cell(3, 4, bias), (2, 3)) for cell in (nn.RNNCell, nn.GRUCell, nn.LSTMCell) for bias in (True, False)),
    *((layer(3, 4, 3, bidirectional=True), (5, 2, 3)) for layer in (nn.RNN, nn.GRU, nn.LSTM)),
    (nn.GRU(3, 4, 2, bias=False, batch_first=True), (2, 5, 3)),
    (nn.LSTM(3, 4), None),
]


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize(("layer", "shape"), LAYERS, ids=[type(layer).__name__ for layer, _ in LAYERS])
def test_each_hook_gives_thops_number(layer, shape):
    model, inputs = nn.Sequential(layer), (torch.randn(shape) if shape else packed(),)
    ours = profile(model, inputs, register_hooks, verbose=False)
    assert ours == profile_origin(model, inputs, register_hooks, verbose=False)
    assert ours == thop.profile(model, inputs, verbose=False)


def test_the_second_rule_for_convolutions_counts_the_bias():
    rules = {nn.Conv2d: basic_hooks.count_convNd_ver2}  # thop's own raises a TypeError
    assert profile(conv(bias=True), (image(batch=2),), rules)[0] == 2 * 8 * 8 * (8 * 4 * 3 * 3 + 8)


@pytest.mark.parametrize(
    ("name", "args"),
    [
        ("calculate_conv", (1, 9, 50, 6, 4)),
        ("calculate_parameters", ([torch.ones(2, 3), torch.ones(4)],)),
        ("calculate_upsample", ("trilinear", 7)),
        ("calculate_zero_ops", ()),
        ("counter_matmul", ([2, 3, 4], [2, 4, 5])),
        *((name, ([2, 3, 4],)) for name in ("l_prod", "l_sum")),
        *((name, (7,)) for name in ("counter_mul", "counter_pow", "counter_sqrt", "counter_div")),
    ],
)
def test_the_arithmetic_that_no_hook_reaches(name, args):
    ours, theirs = getattr(calc_func, name)(*args), quietly(getattr(thop.vision.calc_func, name), *args)
    torch.testing.assert_close(ours, theirs, rtol=0, atol=0)


def test_colours(capsys):
    for name in ("prRed", "prGreen", "prYellow"):
        getattr(thop.utils, name)("a", 1)
        theirs = capsys.readouterr().out
        getattr(profiler.thop.utils, name)("a", 1)
        assert capsys.readouterr().out == theirs


def test_a_rule_that_is_added_to_the_table_is_used(monkeypatch):
    model, x = nn.Sequential(fc(), nn.GroupNorm(2, 16), nn.Softmax(1)), torch.randn(2, 16)
    monkeypatch.setitem(register_hooks, nn.GroupNorm, register_hooks[nn.LayerNorm])
    assert profile(model, (x,))[0] == 2 * 16 * 16 + 4 * 32
    assert profile(model, (x,), {nn.GroupNorm: basic_hooks.zero_ops})[0] == 2 * 16 * 16


def test_profile_origin_has_rules_for_leaves_only():
    model, x = nn.Sequential(Net(lambda m, x: m.inner(x), inner=fc())), torch.randn(2, 16)
    ours = profile_origin(model, (x,), {Net: basic_hooks.zero_ops})
    assert ours == thop.profile_origin(model, (x,), {Net: thop.vision.basic_hooks.zero_ops}) == (512, 256)


def test_no_counter_stays_on_a_module():
    def count(m, x, y):
        basic_hooks.count_parameters(m, x, y)
        m.total_ops = m.total_ops + m.total_params

    outside, used = fc(), fc()  # the model does not own the first, and thop has left its counter on the second
    used.register_buffer("total_ops", torch.tensor([7.0]))
    model = Net(lambda m, x: m.used(outside(x)), used=used)
    before = [dict(vars(module)) for module in (outside, used)]
    assert profile(model, (torch.ones(1, 16),), {nn.Linear: count})[0] == 2 * 256
    with pytest.raises(ZeroDivisionError):
        profile(model, (torch.ones(1, 16),), {nn.Linear: lambda *_: 1 / 0})
    assert [vars(module) for module in (outside, used)] == before
    assert used.total_ops == 7


def test_the_arguments_of_ultralytics_thop():
    model, image = nn.Conv2d(3, 4, 2, stride=2, bias=False), torch.empty(1, 3, 640, 640)
    for stride in (32, (32, 64), None):
        assert profile(model, inputs=[image], stride=stride, min_cells=15, verbose=False) == (320 * 320 * 48, 48)
    with pytest.raises(ValueError, match="stride must be a whole number"):
        profile(model, [image], stride=(32, 0))


def test_the_rules_that_ultralytics_thop_adds():
    attention, keys = nn.MultiheadAttention(8, 2, kdim=4, vdim=4), torch.ones(5, 3, 4)
    for model, inputs, hook, softmax in [
        (nn.ConvTranspose2d(4, 6, 3, stride=2, groups=2), (torch.ones(1, 4, 5, 5),), basic_hooks.count_convtNd, 0),
        (nn.Embedding(5, 4), (torch.tensor([1]),), basic_hooks.count_embedding, 0),
        (nn.Bilinear(4, 4, 2), (keys, keys), basic_hooks.count_bilinear, 0),
        (attention, (torch.ones(7, 3, 8), keys, keys), basic_hooks.count_multihead_attention, 7 * 3 * 2 * (3 * 5 - 1)),
    ]:
        assert profile(model, inputs, {type(model): hook}, False)[0] == profile(model, inputs)[0] + softmax


def test_import_thop_finds_ours():
    with mock.patch.dict(sys.modules):
        profiler.thop.init_as_thop()
        import thop
        from thop.profile import register_hooks
        from thop.vision.basic_hooks import count_linear

        assert (thop.profile, register_hooks[nn.Linear]) == (profile, count_linear)
