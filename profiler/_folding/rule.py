"""Which BatchNorms fold into the layer before them: a pass over the records of a forward."""

from collections import defaultdict

from profiler._trace.records import Block, Call, Normalisation


def obstacles(calls: list[Call]) -> dict[Call, str | None]:
    """For each call of a BatchNorm, why it does not fold; None if it does."""
    norms: dict[Call, Normalisation] = {}
    users: dict[Block, list[Call]] = defaultdict(list)
    calls_of_layer: dict[tuple, list[Call]] = defaultdict(list)
    for call in calls:
        for block in {*call.reads, *call.writes}:
            users[block].append(call)
        if call.weights:
            calls_of_layer[_layer_key(call)].append(call)
        if call.norm is not None:
            norms[call] = call.norm
    found = {call: _own_obstacle(call, norm, users) for call, norm in norms.items()}

    # A layer has one set of weights for all its calls, and so has a BatchNorm: all their calls fold or none does.
    follower = {norm.layer: call for call, norm in norms.items() if found[call] is None and norm.layer is not None}
    for layer, call in follower.items():
        after = [follower.get(sibling) for sibling in calls_of_layer[_layer_key(layer)]]
        if any(other is None or norms[other].statistics is not norms[call].statistics for other in after):
            found[call] = "the layer before it is also called without it"
    stuck = {norm.statistics for call, norm in norms.items() if found[call] is not None}
    for call, norm in norms.items():
        if found[call] is None and norm.statistics in stuck:
            found[call] = "it is also called where it cannot fold"
    return found


def _own_obstacle(call: Call, norm: Normalisation, users: dict[Block, list[Call]]) -> str | None:
    if norm.is_quantized:
        return "it is quantised"
    if norm.statistics is None:
        return "it does not use running statistics"
    if norm.layer is None:
        return "its input is not the unchanged output of a convolution or linear layer"
    if not norm.is_over_channels:
        return "it does not normalise exactly the channels of the layer before it"
    if not norm.has_fixed_weights:
        return "its weights, or those of the layer before it, depend on the input"
    if len(users[norm.source]) > 1 or norm.source.is_kept:
        return "something else reads the output of the layer before it"
    if any(_is_read_elsewhere(block, users[block]) for block in norm.layer.weights + call.reads[1:]):
        return "something else reads its weights, or those of the layer before it"
    return None


def _is_read_elsewhere(weight: Block, users: list[Call]) -> bool:
    """Whether a weight is read both by a module that owns it and by one that does not."""
    return len(users) > 1 and len({any(call.scope.module is owner for owner in weight.owners) for call in users}) > 1


def _layer_key(call: Call) -> tuple:
    weight = call.weights[0]
    return id(call.scope.module), weight if weight.is_weight else None
