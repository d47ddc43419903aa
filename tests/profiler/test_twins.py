"""After any call, finished or not, the next training steps equal those of an untouched twin."""

import functools

import pytest
import torch
from torch import nn
from torch.ao import quantization
from torch.distributed.algorithms._checkpoint.checkpoint_wrapper import CheckpointImpl, checkpoint_wrapper
from torch.nn.utils import parametrizations, parametrize, prune

import profiler
from tests.profiler.helpers import Net
from tests.profiler.twins import ACTIONS, STEPS, assert_unharmed, mlp

pytestmark = pytest.mark.filterwarnings("ignore")


def compiled():
    return torch.compile(mlp(), backend="eager")


def parametrised():
    model = mlp()
    parametrizations.spectral_norm(model[0])
    parametrizations.weight_norm(model[4])
    return model


def with_computed_weights():
    model = mlp()
    nn.utils.spectral_norm(model[0])
    prune.random_unstructured(model[4], "weight", 0.3)
    return model


def aware_of_quantisation():
    model = quantization.QuantWrapper(nn.Sequential(nn.Linear(4, 8), nn.ReLU(), nn.Linear(8, 4)))
    model.qconfig = quantization.get_default_qat_qconfig("fbgemm")
    return quantization.prepare_qat(model)


def on_a_quantised_base():
    return nn.Sequential(quantization.quantize_dynamic(nn.Sequential(nn.Linear(4, 4))), mlp())


def checkpointed():
    reentrant = checkpoint_wrapper(mlp(), checkpoint_impl=CheckpointImpl.REENTRANT)
    return nn.Sequential(checkpoint_wrapper(mlp()), reentrant)


def lazy():
    return nn.Sequential(nn.LazyLinear(8), nn.LazyBatchNorm1d(), nn.LazyLinear(4))


def with_a_lazy_spare():
    return Net(lambda m, x: m.body(x), body=mlp(), spare=[nn.LazyLinear(4)])


def scripted_with_hooks():
    """Its parameters cannot be replaced, and each takes a step of its own as soon as it has its gradient."""
    model = torch.jit.script(nn.Sequential(nn.Linear(4, 4), nn.BatchNorm1d(4)))
    seen = []
    for parameter in model.parameters():
        parameter.register_hook(lambda gradient: seen.append(1) or gradient / len(seen))
    return model


class Tagged(nn.Parameter):
    pass


class Counter(torch.Tensor):
    pass


def with_subclasses():
    """It keeps state in a subclass of tensor, and in the attributes of a parameter."""

    def forward(m, x):
        m.calls.add_(1), m.weight.scale.mul_(0.9)
        m.weight.uses += 1
        return x @ m.weight * m.weight.scale * m.calls.item() / m.weight.uses

    model = Net(forward, weight=Tagged(torch.randn(4, 4)), calls=torch.zeros(()).as_subclass(Counter))
    model.weight.scale, model.weight.uses = torch.ones(()), 0
    model.weight.register_post_accumulate_grad_hook(lambda weight: weight.scale.add_(0.1) is None or None)
    return model


def with_a_teacher():
    """Every third call writes a parameter, so the first shows nothing."""

    def forward(m, x):
        m.calls += 1
        if m.calls % 3 == 0:
            m.teacher.weight.data.lerp_(m.student.weight.data, 0.5)
        return m.student(x) - m.teacher(x).detach()

    return Net(forward, student=nn.Linear(4, 4), teacher=nn.Linear(4, 4).requires_grad_(False), calls=0)


def with_a_closure():
    mean = torch.zeros(4)
    return Net(lambda m, x: m.body(x) - mean.lerp_(x.mean(0), 0.5).clone(), body=mlp())


def writing_what_it_saves():
    def forward(m, x):
        with torch.no_grad():
            m.fc.weight.clamp_(-0.4, 0.4)
        return m.fc(m.body(x))

    return Net(forward, body=mlp(), fc=nn.Linear(4, 4))


MODELS = [
    *(compiled, parametrised, with_computed_weights, aware_of_quantisation, on_a_quantised_base, checkpointed, lazy),
    with_a_lazy_spare,
    *(scripted_with_hooks, with_subclasses, with_a_teacher, with_a_closure, writing_what_it_saves),
]


@pytest.mark.parametrize("build", MODELS)
def test_training_goes_on_as_if_nothing_had_run(build):
    assert_unharmed(build, ACTIONS)


@pytest.mark.parametrize("build", [compiled, parametrised, with_computed_weights, checkpointed, lazy])
def test_training_goes_on_after_folding(build):
    assert_unharmed(build, {"fold": profiler.fold_batchnorm})


@pytest.mark.parametrize("critic", [parametrised, lazy])
def test_a_module_that_only_the_loss_holds(critic):
    assert_unharmed(lambda: (mlp(), critic()), STEPS)


@pytest.mark.parametrize("around", [parametrize.cached, functools.partial(torch.autocast, "cpu")])
def test_within_a_context_that_caches_weights(around):
    for build, action in ((mlp, "measure"), (parametrised, "profile"), (parametrised, "timed step")):
        assert_unharmed(build, {action: ACTIONS[action]}, around=around)
    assert_unharmed(mlp, {"fold": functools.partial(profiler.fold_batchnorm, tolerance=1)}, around=around)


def test_lightnings_callback():
    lightning = pytest.importorskip("lightning.pytorch")
    from profiler.lightning import UtilizationCallback

    class Task(lightning.LightningModule):
        def __init__(self):
            super().__init__()
            self.body = parametrised()

        def forward(self, x):
            return self.body(x)

        def training_step(self, batch):
            return self(batch).square().mean()

        def configure_optimizers(self):
            return torch.optim.Adam(self.parameters())

    def fitted(*callbacks):
        torch.manual_seed(0)
        quiet = dict.fromkeys(("logger", "enable_checkpointing", "enable_progress_bar", "enable_model_summary"), False)
        trainer, task = lightning.Trainer(accelerator="cpu", max_epochs=2, callbacks=[*callbacks], **quiet), Task()
        trainer.fit(task, torch.utils.data.DataLoader(torch.randn(12, 4), 4, shuffle=True))
        return task.state_dict()

    callback = UtilizationCallback(
        functools.partial(profiler.profile, train=True, execute=True), profiler.Hardware(1e12, 1e11)
    )
    torch.testing.assert_close(fitted(callback), fitted(), rtol=0, atol=0)


def test_an_optimiser_that_draws_random_numbers():
    class Noisy(torch.optim.SGD):
        def step(self):
            self.param_groups[0]["lr"] = torch.rand(()).item()

    assert_unharmed(mlp, {"memory": functools.partial(profiler.memory, train=True, optimizer=Noisy)})


def test_the_comparison_notices_a_plain_forward():
    with pytest.raises(AssertionError, match="forward"):
        assert_unharmed(mlp, {"forward": lambda model, x: model(x)})
