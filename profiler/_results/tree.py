"""A report's layers as a tree of modules, in which identical blocks can be merged."""

from collections import defaultdict
from collections.abc import Hashable, Mapping, Sequence
from dataclasses import dataclass, fields
from itertools import chain, pairwise
from operator import attrgetter

from profiler._results.blocks import repeats, shared_name, stem
from profiler._results.figures import Figures, Layer, lineage, total

_without_name = attrgetter(*(item.name for item in fields(Layer) if item.compare and item.name != "name"))


@dataclass(frozen=True)
class Branch:
    """A module, an operator that a module runs between its children, or several identical ones of either.

    Attributes:
        layers: All that ran in it, its children included.
        identity: Equal for branches whose children, parameters and layers are the same in every figure.
        copies: How many identical siblings it stands for. Its figures and its children's are sums over them.
    """

    label: str
    kind: str
    figures: Figures
    layers: Sequence[Layer]
    children: Sequence["Branch"] = ()
    identity: int = 0
    copies: int = 1
    input_shape: tuple[int, ...] = ()


def module_tree(
    layers: Sequence[Layer],
    kinds: Mapping[str, str],
    figures: Mapping[str, Figures],
    is_step: bool,
    input_shapes: Mapping[str, tuple[int, ...]] | None,
) -> Branch:
    """Each module in the order of first calls, and between them the operators that their parent runs itself.

    In a step, the backward operators that a parent runs itself make one branch. With `input_shapes`, those of
    the modules that were called, each branch has its own, and only branches with the same one are identical.
    """
    inside: dict[str, list[Layer]] = defaultdict(list, {"": list(layers)})
    entries: dict[str, dict[str | tuple[str], list[Layer]]] = defaultdict(dict)  # a child's name, or (an operator,)
    for layer in layers:
        for parent, child in pairwise(lineage(layer.name)):
            inside[child].append(layer)
            entries[parent].setdefault(child, [])
        operator = "backward" if is_step and layer.phase == "backward" else layer.operator
        entries[layer.name].setdefault((operator,), []).append(layer)
    for name in figures:
        if name and figures[name].params:
            entries[name.rpartition(".")[0]].setdefault(name, [])
    identities: dict[Hashable, int] = {}

    def identity(*description: Hashable) -> int:
        return identities.setdefault(description, len(identities))

    def input_of(name: str | None, calls: Sequence[Layer]) -> tuple[int, ...]:
        if input_shapes is None:
            return ()
        read = (layer.input_shape for layer in calls if layer.input_shape and layer.phase != "backward")
        return input_shapes[name] if name is not None and name in input_shapes else next(read, ())

    def of_operator(operator: str, calls: list[Layer], kind: str) -> Branch:
        label = f"({operator.removeprefix('aten.') or 'nothing'})"
        shape = input_of(None, calls[-1:])  # as the output's is that of the last call
        same = identity(shape, *map(_without_name, calls))
        return Branch(label, kind, Figures(**total(calls)), calls, identity=same, input_shape=shape)

    def of_module(name: str) -> Branch:
        own = entries[name]
        is_whole_model = not name and len(own.keys() - {("backward",)}) == 1
        children = [
            of_module(key) if isinstance(key, str) else of_operator(key[0], calls, kinds[""] if is_whole_model else "")
            for key, calls in own.items()
        ]
        sums, shape = figures[name], input_of(name, inside[name])
        contents = tuple((child.label, child.identity) for child in children)
        same = identity(kinds[name], sums.params, sums.trainable_params, shape, contents)
        is_leaf = bool(name) and not any(isinstance(key, str) for key in own)
        label = name.rpartition(".")[2]
        return Branch(label, kinds[name], sums, inside[name], () if is_leaf else children, same, input_shape=shape)

    return of_module("")


def collapsed(tree: Branch) -> Branch:
    """The tree with one branch for each group of identical siblings whose names differ only in their numbers."""
    return _merged([tree], tree.label, 1)


def _merged(twins: Sequence[Branch], label: str, copies: int) -> Branch:
    first, children = twins[0], []
    for group in repeats([(stem(child.label), child.identity) for child in first.children]):
        name = shared_name([first.children[index].label for index in group])
        children.append(_merged([twin.children[index] for twin in twins for index in group], name, len(group)))
    trainable = first.figures.trainable_params
    sums = total((twin.figures for twin in twins), trainable_params=trainable and trainable * len(twins))
    layers = list(chain.from_iterable(twin.layers for twin in twins))
    return Branch(label, first.kind, Figures(**sums), layers, children, first.identity, copies, first.input_shape)
