"""95% confidence intervals."""

import math
from statistics import NormalDist

import numpy as np
import torch
from torch import Tensor


def compute_t_quantile(df: int) -> float:
    """Return the 97.5% quantile of Student's t distribution with `df` (ν) degrees of freedom.

    With t = √ν tan θ, the density is proportional to cos θ to the power ν − 1.
    """
    edges = np.linspace(0, min(math.pi / 2, 12 / math.sqrt(df)), 20_001)
    area = np.cumsum(np.cos((edges[:-1] + edges[1:]) / 2) ** (df - 1))
    return math.sqrt(df) * math.tan(np.interp(0.95 * area[-1], area, edges[1:]))


def compute_mean_margin(total: Tensor, total_of_squares: Tensor, count: int) -> Tensor:
    """Return the half-width of the t interval for a mean, or infinity if `count` < 2."""
    if count < 2:
        return torch.full_like(total, torch.inf)
    variance = ((total_of_squares - total**2 / count) / (count - 1)).clamp_min(0)
    return compute_t_quantile(count - 1) * (variance / count).sqrt()


def compute_wilson_interval(success_count: int, count: int) -> tuple[float, float]:
    """Return the Wilson score interval for the proportion `success_count` / `count`."""
    z = NormalDist().inv_cdf(0.975)
    centre = (success_count + z**2 / 2) / (count + z**2)
    margin = z * math.sqrt(success_count * (count - success_count) / count + z**2 / 4) / (count + z**2)
    return max(0.0, centre - margin), min(1.0, centre + margin)
