"""Telling whether a model is being run, or recorded as a graph."""

import operator

import torch
from torch import Tensor
from torch.compiler import is_compiling


def is_recording() -> bool:
    """Whether `torch.compile`, `torch.export`, `torch.jit.trace` or an ONNX exporter is following the operations."""
    return is_compiling() or torch.jit.is_tracing()


def shape_of(tensor: Tensor) -> tuple[int, ...]:
    """The shape, for checks only. Under `torch.jit.trace` sizes are tensors, and to compare one would warn."""
    return tuple(map(operator.index, tensor.shape)) if torch.jit.is_tracing() else tensor.shape
