"""The model is left as it was, and usable, after an interrupt, beside other threads, and with caches of its own."""

import contextlib
import functools
import gc
import random
import signal
import sys
import time
import weakref
from concurrent.futures import ThreadPoolExecutor
from unittest import mock

import pytest
import torch
from torch import nn

import profiler
from tests.profiler.helpers import Net, conv, fc, image
from tests.profiler.test_laws import Restless, state_of


def settings():
    hooks = nn.modules.module._global_forward_hooks_always_called
    modes = torch._C._len_torch_dispatch_stack(), torch._C._len_torch_function_stack()
    modes += (torch._C._is_torch_function_enabled(),)
    with torch.autograd.graph.disable_saved_tensors_hooks("a hook on saved tensors was left"):
        pass
    keys = str(torch._C._dispatch_tls_local_exclude_set()), str(torch._C._dispatch_tls_local_include_set())
    return (
        gc.get_threshold(),
        len(hooks),
        modes,
        keys,
        torch.is_autocast_cache_enabled(),
        torch._C._is_multithreading_enabled(),
        (torch.autocast_increment_nesting(), torch.autocast_decrement_nesting(), torch.get_autocast_dtype("cpu")),
        [signal.getsignal(number) for number in (signal.SIGINT, signal.SIGTERM)],
    )


def interrupted_at(action, line):
    """Run it with a KeyboardInterrupt at the given line, counted over the files that trace. Gives that count."""
    lines = 0

    def trace(frame, event, _):
        nonlocal lines
        # These two walk over the model before anything is changed, and would take most of the lines.
        if "profiler/_trace" not in frame.f_code.co_filename or frame.f_code.co_name in ("__init__", "_visit"):
            return None
        lines += event == "line"
        if lines == line:
            raise KeyboardInterrupt
        return trace

    before = sys.gettrace()
    sys.settrace(trace)
    try:
        action()
    except KeyboardInterrupt:
        pass
    finally:
        sys.settrace(before)
    return lines


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize("options", [{}, {"execute": True}, {"train": True}], ids=str)
def test_an_interrupt_at_any_moment(options):
    model, x, log = Restless(), image(), []
    action = functools.partial(profiler.profile, model, (x, log), **options)
    expected, lines = action(), interrupted_at(action, None)
    before = state_of(model, x), settings()
    last_part = range(lines - lines // 3, lines)  # where it restores
    for line in [*random.Random(0).sample(range(1, lines), 30), *random.Random(0).sample(last_part, 70)]:
        interrupted_at(action, line)
        assert (state_of(model, x), settings()) == before, line
        assert (log, model.history) == ([], {"outputs": []})
    assert action() == expected


@pytest.fixture
def ctrl_c():
    before = signal.signal(signal.SIGINT, signal.default_int_handler)
    yield functools.partial(signal.raise_signal, signal.SIGINT)
    signal.signal(signal.SIGINT, before)


@pytest.mark.parametrize("action", [profiler.profile, profiler.memory, profiler.measure, profiler.fold_batchnorm])
def test_ctrl_c_stops_the_users_code_at_once_and_is_never_lost(action, ctrl_c):
    def waiting(_, x):
        ctrl_c()
        time.sleep(1000)

    def swallowing(_, x):
        with contextlib.suppress(BaseException):
            ctrl_c()
        return x

    def in_a_callback(_, x):
        weakref.finalize(torch.nn.Identity(), ctrl_c)
        return x

    for forward in (waiting, swallowing, in_a_callback):
        with pytest.raises(KeyboardInterrupt), mock.patch.object(sys, "unraisablehook"):
            action(Net(forward), image())
        assert signal.getsignal(signal.SIGINT) is signal.default_int_handler


def test_ctrl_c_waits_until_a_context_manager_has_done(ctrl_c):
    stages = []

    @contextlib.contextmanager
    def context():
        yield
        ctrl_c()
        stages.append("left")

    def forward(_, x):
        with context():
            pass
        stages.append(x + 1)

    with pytest.raises(KeyboardInterrupt):
        profiler.profile(Net(forward), image())
    assert stages == ["left"]


def test_the_value_of_a_kept_tensor_moves_no_statistics():
    model, x, kept = nn.Sequential(nn.BatchNorm2d(4), conv()), image(), []
    model[0].register_forward_hook(lambda module, args, output: kept.append(output.detach()))
    profiler.profile(model, x, train=True, execute=False)
    torch.testing.assert_close(kept[0] + 0, nn.BatchNorm2d(4)(x))
    assert not model[0].running_mean.any()


@pytest.mark.parametrize("action", [profiler.profile, profiler.memory])
def test_a_step_does_not_keep_the_weights_alive(action):
    model = nn.Sequential(fc(), nn.Tanh(), fc())
    storage = weakref.ref(model[0].weight.untyped_storage())
    action(model, torch.ones(2, 16), train=True)
    del model
    gc.collect()
    assert storage() is None


def test_threads_take_turns():
    model, x = nn.Sequential(conv(), nn.BatchNorm2d(8), nn.Dropout(), conv(in_channels=8)), image()
    jobs = [functools.partial(profiler.profile, model, x, train=train) for train in (False, True)]
    jobs.append(functools.partial(profiler.memory, model, x, train=True))
    expected, before, interval = [job() for job in jobs], state_of(model, x), sys.getswitchinterval()
    sys.setswitchinterval(1e-5)
    try:
        with ThreadPoolExecutor(4) as pool:
            assert list(pool.map(lambda job: job(), jobs * 6)) == expected * 6
    finally:
        sys.setswitchinterval(interval)
    assert state_of(model, x) == before


@pytest.mark.parametrize("train", [False, True])
def test_a_cached_table_becomes_a_plain_tensor(train):
    def build(size):
        return torch.outer(torch.arange(size).float(), torch.ones(size)).cos().T

    table = functools.cache(build)
    model, x = Net(lambda m, x: m.fc(x) @ table(16), fc=fc()), torch.randn(2, 16)
    profiler.profile(model, x, execute=False, train=train)
    assert type(table(16)) is torch.Tensor
    assert torch.equal(table(16), build(16))
    torch.testing.assert_close(torch.export.export(model, (x,)).module()(x), model.fc(x) @ build(16))


def test_a_shape_alone_takes_no_memory_but_has_values_if_asked():
    assert profiler.profile(conv(), input_size=(10**6, 4, 1002, 1002)).macs == 10**6 * 8 * 1000 * 1000 * 36
    model = Net(lambda m, x: m.fc(x[x[:, 0] > 0.5]), fc=fc())
    rows = int((torch.rand(20, 16, generator=torch.Generator().manual_seed(0))[:, 0] > 0.5).sum())
    for execute in (False, True):
        assert profiler.profile(model, input_size=(20, 16), execute=execute).macs == rows * 256


class Keywords(nn.Linear):
    def forward(self, features, **others):
        return super().forward(features["features"] if self.takes_dict else features)


@pytest.mark.parametrize("takes_dict", [False, True])
def test_a_dict_with_more_keys_than_a_forward_names(takes_dict):
    model = Keywords(16, 16)
    model.takes_dict = takes_dict
    given = {"features": torch.ones(1, 16), "token_type_ids": torch.ones(1)}
    assert profiler.profile(model, given).macs == 256
    need = profiler.memory(model, given)
    assert need.largest_batch(need.peak) == 1
    assert [layer.output_shape for layer in profiler.measure(model, given, repeats=1).layers] == [(1, 16)]
    assert torch.equal(profiler.fold_batchnorm(model, given).weight, model.weight)


@pytest.mark.filterwarnings("error")
def test_work_outside_the_models_own_modules_is_named():
    def predict(m, x):
        return m.predictor[0](x)

    inner = nn.Sequential(conv(), nn.BatchNorm2d(8))
    with pytest.warns(UserWarning, match="most of the work of Net ran outside its own modules") as caught:
        profiler.profile(Net(predict, model=inner, predictor=[profiler.fold_batchnorm(inner, image())]), image())
    assert caught[0].filename == __file__
    profiler.profile(Net(predict, model=inner, predictor=[nn.Sequential(inner, nn.Conv2d(8, 1, 1))]), image())
    critic = nn.Linear(1, 99)
    profiler.profile(nn.Linear(16, 1), torch.ones(16), train=True, loss=lambda y: critic(y).sum())
