"""Interrupts at random moments of `profile`, `memory` and `measure`: python -m tests.profiler.interrupts 2000 [SEED]

It fails if an interrupt is lost, aborts the interpreter, or leaves the model or torch's settings changed.
"""

import functools
import gc
import itertools
import os
import random
import signal
import sys
import threading
import time
import warnings

import numpy as np
import torch
from torch import nn
from torch.utils.checkpoint import checkpoint

import profiler
from tests.profiler.helpers import Net, image
from tests.profiler.test_isolation import settings
from tests.profiler.test_laws import Restless, state_of


def build():
    def forward(m, x, log):
        with torch.no_grad():
            m.norm(x)
        tokens = m.restless(x, log).flatten(2).mT
        return checkpoint(m.encoder, tokens, use_reentrant=False)

    torch.manual_seed(0)
    encoder = nn.utils.parametrizations.spectral_norm(nn.Linear(8, 8))
    return Net(forward, norm=nn.BatchNorm2d(4), restless=Restless(), encoder=nn.Sequential(encoder, nn.LayerNorm(8)))


def trained(model):
    torch.manual_seed(1), random.seed(1), np.random.seed(1)
    optimizer = torch.optim.SGD(model.parameters(), 0.1)
    for _ in range(2):
        with torch.autocast("cpu"):
            loss = model(image(), []).float().exp().mean()
        loss.backward()
        optimizer.step()
    return model.state_dict()


def falls_within(action, seconds, by_alarm):
    """Interrupt after so long, and say whether the action was still running. An alarm is the more exact."""
    timer, is_done = threading.Timer(seconds, os.kill, (os.getpid(), signal.SIGINT)), False
    try:
        signal.setitimer(signal.ITIMER_REAL, seconds) if by_alarm else timer.start()
        action()
        is_done = True
        for _ in range(1000):
            time.sleep(0.01)
    except KeyboardInterrupt:
        return not is_done
    raise AssertionError("the interrupt was lost")


def main(count, seed=0):
    warnings.simplefilter("ignore")
    torch.set_num_threads(1)
    for number in (signal.SIGINT, signal.SIGALRM):
        signal.signal(number, signal.default_int_handler)
    model, x, log, moments = build(), image(), [], random.Random(seed)
    calls = [profiler.profile, functools.partial(profiler.profile, execute=True), profiler.memory]
    calls.append(functools.partial(profiler.measure, warmup=1, repeats=3))
    options = [{}, {"train": True}, {"train": True, "autocast": "bfloat16", "loss": lambda y: y.float().mean()}]
    actions = [functools.partial(call, model, (x, log), **given) for call in calls for given in options]
    durations = []
    for action in actions:
        action()
        start = time.perf_counter()
        action()
        durations.append(time.perf_counter() - start)
    gc.freeze()
    before = state_of(model, x), settings()
    for action, duration in itertools.islice(itertools.cycle(zip(actions, durations, strict=True)), count):
        while not falls_within(action, moments.uniform(1e-4, duration), by_alarm=moments.random() < 0.7):
            pass
        gc.collect()  # what the interrupt left suspended ends now
        assert (state_of(model, x), settings()) == before and not log, action
    torch.testing.assert_close(trained(model), trained(build()), rtol=0, atol=0)
    print(f"{count} interrupts did no harm")


if __name__ == "__main__":
    main(*map(int, sys.argv[1:]))
