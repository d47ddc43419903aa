"""A real GPU with the stand-in's methods, so that one test serves both."""

from contextlib import contextmanager

import torch

_CYCLES = 20_000_000  # about 10 ms, in which the host gets far ahead


class Card:
    def __init__(self, device):
        self.device = torch.empty(0, device=device).device

    @contextmanager
    def waits_forbidden(self):
        torch.cuda.set_sync_debug_mode("error")
        try:
            yield
        finally:
            torch.cuda.set_sync_debug_mode("default")

    def stream(self):
        return torch.cuda.Stream(self.device)

    @contextmanager
    def behind_on(self, stream):
        with torch.cuda.stream(stream):
            torch.cuda._sleep(_CYCLES)
            yield

    def synchronize(self):
        torch.cuda.synchronize(self.device)

    @contextmanager
    def capture(self):
        graph = torch.cuda.CUDAGraph()
        with torch.cuda.graph(graph):
            yield graph.replay
