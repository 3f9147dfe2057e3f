"""Faster float32 linear layers, for the shapes at which oneDNN outperforms torch's default on a CPU.

oneDNN uses the weights without repacking, and sums in a different order from `nn.Linear`. The choice follows
a fixed rule and not a timing, so that one machine gives the same results after every start.
"""

import math
from functools import cache
from typing import Any

import torch
from torch import Tensor, nn

# By instruction set: the minimum of a weight's two dimensions, and the maximum number of input rows. With
# smaller weights the operator's overhead dominates, and with AVX2 the default is as fast on many rows.
_LIMITS = {"AVX512": (256, math.inf), "AVX2": (512, 160)}


def _apply_onednn_linear(input: Tensor, weight: Tensor, bias: Tensor | None) -> Tensor:
    return torch.ops.mkldnn._linear_pointwise(input, weight, bias, "none", [], "")


class _LinearFunction(torch.autograd.Function):
    """Autograd support for the oneDNN operator, which has none. The backward pass is two more matmuls."""

    @staticmethod
    def forward(context: Any, input: Tensor, weight: Tensor, bias: Tensor | None) -> Tensor:
        context.save_for_backward(input if weight.requires_grad else None, weight)
        return _apply_onednn_linear(input, weight, bias)

    @staticmethod
    def backward(context: Any, *grad_outputs: Tensor) -> tuple[Tensor | None, ...]:
        (input, weight), grad_rows = context.saved_tensors, grad_outputs[0].flatten(0, -2)
        needs_input_grad, needs_weight_grad, needs_bias_grad = context.needs_input_grad
        return (
            _apply_onednn_linear(grad_outputs[0], weight.T, None) if needs_input_grad else None,
            _apply_onednn_linear(grad_rows.T, input.flatten(0, -2).T, None) if needs_weight_grad else None,
            grad_rows.sum(dim=0) if needs_bias_grad else None,
        )


def is_onednn_faster(weight_shape: tuple[int, ...], row_count: int) -> bool:
    min_dimension, max_rows = _LIMITS.get(_get_instruction_set(), (math.inf, 0))
    return min(weight_shape) >= min_dimension and row_count <= max_rows


_get_instruction_set = cache(torch.backends.cpu.get_cpu_capability)


class FastLinear(nn.Linear):
    def forward(self, input: Tensor) -> Tensor:
        if not is_onednn_faster(self.weight.shape, input.numel() // self.in_features):
            return super().forward(input)
        if input.requires_grad or self.weight.requires_grad:
            return _LinearFunction.apply(input, self.weight, self.bias)
        return _apply_onednn_linear(input, self.weight, self.bias)


@cache
def is_onednn_usable() -> bool:
    """Return whether the operator, which is private to torch, exists and matches `nn.Linear`."""
    generator = torch.Generator().manual_seed(0)
    input, weight, bias = (torch.randn(shape, generator=generator) for shape in ((1, 9, 24), (40, 24), (40,)))
    try:
        actual = _apply_onednn_linear(input, weight, bias)
    except (AttributeError, RuntimeError):
        return False
    return torch.allclose(actual, nn.functional.linear(input, weight, bias), atol=1e-4)


def convert_to_onednn(module: nn.Module) -> None:
    """Let the CPU linear layers of `module` use oneDNN where it is faster."""
    for child in module.modules():
        if type(child) is nn.Linear and child.weight.is_cpu and is_onednn_usable():
            child.__class__ = FastLinear
