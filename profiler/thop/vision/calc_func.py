"""thop's arithmetic on sizes, for use in hooks. A count comes as a float64 tensor of one element where thop's does."""

import math
from collections.abc import Iterable, Sequence
from typing import Any

import torch

_UPSAMPLING = {"linear": 5, "bilinear": 11, "bicubic": 259, "trilinear": 31}  # operations for an output element


def _count(number: Any) -> torch.Tensor:
    return torch.tensor([float(number)], dtype=torch.float64, device="cpu")


def l_prod(in_list: Iterable[Any]) -> Any:
    return math.prod(in_list)


def l_sum(in_list: Iterable[Any]) -> Any:
    return sum(in_list)


def calculate_parameters(param_list: Iterable[torch.Tensor]) -> torch.Tensor:
    return _count(sum(parameter.numel() for parameter in param_list))


def calculate_zero_ops() -> torch.Tensor:
    return _count(0)


def calculate_conv2d_flops(
    input_size: Sequence[int], output_size: Sequence[int], kernel_size: Sequence[int], groups: int, bias: Any = False
) -> int:
    """From the shapes of a batched input, the output and the weight, in any number of dimensions. A bias is free."""
    return math.prod([*output_size, input_size[1] // groups, *kernel_size[2:]])


def calculate_conv(bias: int, kernel_size: int, output_size: int, in_channel: int, group: int) -> torch.Tensor:
    """From the elements of one kernel and of the output. `bias` is 1 or 0."""
    return _count((in_channel / group * kernel_size + bias) * output_size)


def calculate_norm(input_size: int) -> torch.Tensor:
    return _count(input_size * 2)


def calculate_relu_flops(input_size: Sequence[int]) -> int:
    """Nothing, since thop takes a comparison to be free."""
    return 0


def calculate_relu(input_size: int) -> torch.Tensor:
    return _count(int(input_size))


def calculate_softmax(batch_size: int, nfeatures: int) -> torch.Tensor:
    """Each row has an exponential and a division for every feature, and their sum."""
    return _count(int(batch_size * (3 * nfeatures - 1)))


def calculate_avgpool(input_size: int) -> torch.Tensor:
    return _count(int(input_size))


def calculate_adaptive_avg(kernel_size: float, output_size: int) -> torch.Tensor:
    """Each output element has an addition for every element of its window, and a division."""
    return _count(int((kernel_size + 1) * output_size))


def calculate_upsample(mode: str, output_size: int) -> torch.Tensor:
    return _count(int(_UPSAMPLING.get(mode, 1) * output_size))


def calculate_linear(in_feature: int, num_elements: int) -> torch.Tensor:
    return _count(int(num_elements * in_feature))


def counter_matmul(input_size: Sequence[int], output_size: Sequence[int]) -> int:
    return math.prod(input_size) * output_size[-1]


def counter_mul(input_size: int) -> int:
    """One operation an element."""
    return input_size


counter_div = counter_pow = counter_sqrt = counter_mul
