"""Fit a linear layer, and optionally a CRF, to fixed features.

The features are standardised and the loss is convex, so L-BFGS needs no learning rate and always converges to
the same optimum. The standardisation is folded into the layer's weights afterwards.
"""

from collections.abc import Callable, Iterator
from dataclasses import dataclass

import torch
from torch import Tensor
from torch.nn.functional import cross_entropy, linear

from bertlab.training.crf import CRF, batch_row_indices

_MAX_ITERATIONS = 100

StepCallback = Callable[[float, list[float]], None]  # (fraction completed, losses so far)


@dataclass(frozen=True, eq=False)
class FitResult:
    weight: Tensor  # (class, hidden)
    bias: Tensor
    crf: CRF | None
    losses: list[float]  # mean cross-entropy on the training rows, step by step


def _minimise_loss(
    parameters: list[Tensor],
    losses: Callable[[], Iterator[Tensor]],
    penalty: Callable[[], Tensor],
    row_count: int,
    on_step: StepCallback,
) -> list[float]:
    """Run L-BFGS and return the loss history.

    `losses` yields sums over chunks of the data, so only one chunk's autograd graph is in memory at a time.
    """
    history: list[float] = []
    best_loss = torch.inf
    optimiser = torch.optim.LBFGS(
        parameters,
        max_iter=_MAX_ITERATIONS,
        history_size=10,
        tolerance_change=1e-6,
        line_search_fn="strong_wolfe",
    )

    def compute_objective() -> float:
        nonlocal best_loss
        optimiser.zero_grad()
        parts = []
        for part in ([penalty()], losses()):
            for loss in part:
                (loss / row_count).backward()
                parts.append(loss.item() / row_count)
        if sum(parts) < best_loss:  # the line search also evaluates steps that it rejects
            best_loss = sum(parts)
            history.append(sum(parts[1:]))
            on_step(min(1, len(history) / _MAX_ITERATIONS), history)
        return sum(parts)

    optimiser.step(compute_objective)
    return history


def fit_probe(
    values: Tensor,
    labels: Tensor,
    class_count: int,
    penalty: float,
    on_step: StepCallback,
    lengths: list[int] | None = None,
) -> tuple[FitResult, FitResult | None]:
    """Return the fitted linear layer and, if sentence `lengths` are given, a second layer with a CRF.

    Minimises the summed cross-entropy plus `penalty` / 2 times the squared weights. Overwrites `values`.
    """
    mean, std = values.mean(dim=0), values.std(dim=0, correction=0).clamp_min(1e-4)
    values = values.sub_(mean).div_(std)
    weight, bias = (
        torch.zeros(shape, requires_grad=True) for shape in ((class_count, values.shape[1]), class_count)
    )

    def build_result(crf: CRF | None, history: list[float]) -> FitResult:
        folded = weight.detach() / std
        return FitResult(folded, bias.detach() - folded @ mean, crf, history)

    def compute_penalty() -> Tensor:
        return penalty / 2 * weight.square().sum()

    def compute_row_losses() -> Iterator[Tensor]:
        for rows, targets in zip(values.split(20_000), labels.split(20_000), strict=True):
            yield cross_entropy(linear(rows, weight, bias), targets, reduction="sum")

    linear_fraction = 1 if lengths is None else 0.2  # of the total time
    history = _minimise_loss(
        [weight, bias],
        compute_row_losses,
        compute_penalty,
        len(labels),
        lambda s, h: on_step(s * linear_fraction, h),
    )
    linear_result = build_result(None, history)
    if lengths is None:
        return linear_result, None

    crf_parameters = [
        torch.zeros(shape, requires_grad=True)
        for shape in ((class_count, class_count), class_count, class_count)
    ]
    batches = batch_row_indices(lengths)
    all_rows = torch.cat([rows.flatten() for rows in batches])

    def compute_crf_losses() -> Iterator[Tensor]:
        # Gathered once: the gradient of each gather is as large as all the emissions.
        gathered = linear(values, weight, bias)[all_rows].split([rows.numel() for rows in batches])
        likelihoods = [
            CRF(*crf_parameters).compute_log_likelihood(
                emissions.unflatten(0, rows.shape), labels[rows], rows >= 0
            )
            for emissions, rows in zip(gathered, batches, strict=True)
        ]
        yield -torch.cat(likelihoods).sum()

    crf_history = _minimise_loss(
        [weight, bias, *crf_parameters],
        compute_crf_losses,
        lambda: compute_penalty() + sum(parameter.square().sum() for parameter in crf_parameters) / 2,
        len(labels),
        lambda fraction, losses: on_step(
            linear_fraction + fraction * (1 - linear_fraction), history + losses
        ),
    )
    return linear_result, build_result(
        CRF(*(parameter.detach() for parameter in crf_parameters)), history + crf_history
    )
