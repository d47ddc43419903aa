"""`torch.compile(mode="reduce-overhead")`, and its stand-in: the compiler cannot trace the stand-in's own tensors."""

import torch

from tests.accelerator.meter import tensors_in
from torchmetrics_lite.core.results import map_tensors


class ReducedOverhead:
    """A compiled step, all of whose memory is overwritten once its value has been copied, as a later step would.

    On a GPU that is the real mode, and another such function then runs. Elsewhere the graph is interpreted.

    Attributes:
        graphs: those that were traced.
        addresses: for each run of a graph, where the inputs lay.
    """

    def __init__(self, step, device, fullgraph=True):
        torch.compiler.reset()
        self.graphs, self.addresses, self.device, self._made = [], [], torch.device(device), []
        self._step = torch.compile(step, fullgraph=fullgraph, backend=self._compile, dynamic=False)
        self._later_step = torch.compile(lambda x: [x * n for n in range(16)], mode="reduce-overhead")

    def __call__(self, *args, **kwargs):
        if self.device.type == "cuda":
            torch.compiler.cudagraph_mark_step_begin()
        value = map_tensors(lambda tensor: tensor.detach().clone(), self._step(*args, **kwargs))
        if self.device.type == "cuda":
            torch.compiler.cudagraph_mark_step_begin()
            self._later_step(torch.ones(64, device=self.device))
        while self._made:
            self._made.pop().fill_(0x47)
        return value

    def _compile(self, graph, examples):
        self.graphs.append(graph)
        if self.device.type == "cuda":
            run = torch._TorchCompileInductorWrapper("reduce-overhead", None, False)(graph, examples)
        else:
            run = lambda *inputs: self._interpret(graph, inputs)  # noqa: E731

        def noted(*inputs):
            self.addresses.append({tensor.data_ptr() for tensor in tensors_in(inputs)})
            return run(*inputs)

        return noted

    def _interpret(self, graph, inputs):
        interpreter = torch.fx.Interpreter(graph, garbage_collect_values=False)
        outputs = interpreter.run(*inputs)
        outside, inside = set(), set()
        for node, value in interpreter.env.items():
            lasts = node.op in ("placeholder", "get_attr") or node.target is torch.ops.torchmetrics_lite.lasting
            (outside if lasts else inside).update(tensor.untyped_storage() for tensor in tensors_in(value))
        self._made += [storage for storage in inside - outside if storage.device.type == "cpu"]
        return outputs


def on_the_host(graph):
    """The operators of a traced graph that read a tensor on the CPU, but for those that hand tensors over."""
    return [
        user
        for node in graph.graph.nodes
        for user in node.users
        if any(tensor.is_cpu for tensor in tensors_in(node.meta.get("example_value")))
        and user.target is not torch.ops.torchmetrics_lite.hand_over
    ]
