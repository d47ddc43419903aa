"""A metric's form for one task: a subclass with `task` fixed, and the arguments in the order that the metric gives."""

from inspect import Parameter, Signature
from typing import Any

from torchmetrics_lite.signatures.bases import by_name
from torchmetrics_lite.signatures.docstrings import parameters_of


def forms_of(general: Any) -> list[type]:
    """The forms of a metric that takes `task=`, one for each task in its `_forms`."""
    return [_form(general, task) for task in general._forms]


def _form(general: Any, task: str) -> type:
    name = task.capitalize() + general.__name__
    first, _, others = general._forms[task].rpartition("|")
    required, positional = first.split(), [*first.split(), *others.split()]
    defaults = {key: value for key, value in general._form_defaults.items() if key in positional}

    def __init__(self: Any, *args: Any, **kwargs: Any) -> None:
        super(form, self).__init__(task, **{**defaults, **by_name(name, positional, required, args, kwargs)})

    declared = parameters_of(general)
    chosen = {**defaults, **dict.fromkeys(required, Parameter.empty)}
    parameters = [Parameter("self", Parameter.POSITIONAL_OR_KEYWORD)]
    for key in positional:
        default = chosen.get(key, declared[key].default)
        parameters.append(declared[key].replace(kind=Parameter.POSITIONAL_OR_KEYWORD, default=default))
    of_some_task = " ".join(general._forms.values()).split()
    parameters += [p for key, p in declared.items() if p.kind > p.POSITIONAL_OR_KEYWORD and key not in of_some_task]
    __init__.__signature__ = Signature(parameters, return_annotation=None)  # type: ignore[attr-defined]
    __init__.__qualname__ = f"{name}.__init__"

    attributes = {
        "__module__": "torchmetrics_lite.classification",
        "__doc__": f"`{general.__name__}` for a {task} task.",
        "__init__": __init__,
        "_fixed_task": task,
        "_may_omit_classes": "num_classes" in positional and "num_classes" not in required,
    }
    form: Any = type(general)(name, (general,), attributes)
    return form
