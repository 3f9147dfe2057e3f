"""Word attribution by occlusion (masking each word in turn) or by integrated gradients."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import torch
from torch import Tensor

from bertlab.analysis import notebook_html, target_metrics
from bertlab.analysis.target_metrics import TargetMetric
from bertlab.encoding import Encoding, Word
from bertlab.engine.batches import Progress, scale_progress
from bertlab.engine.devices import convert_out_of_memory
from bertlab.errors import InputError, check_choice, check_count
from bertlab.interventions import Interventions
from bertlab.model import Model
from bertlab.trace import Trace
from bertlab.word_pooling import build_membership, get_word_ids

METHODS = ("masking", "integrated_gradients")
STEP_COUNTS = (32, 64, 128, 256, 512)  # tried in order until the gap is at most MAX_GAP
MAX_GAP = 0.02
_EXCLUDED_ROLES = ("cls", "sep", "mask", "pad")  # never attributed or replaced
_MAX_BATCH_TOKENS = 1536  # variants × tokens
_MAX_GRADIENT_BATCH_TOKENS = 512  # smaller, because autograd retains every layer's activations


@dataclass(frozen=True, eq=False, repr=False)
class Attribution:
    """Attribution scores by word. Renders as HTML in Jupyter."""

    method: str
    units: list[Word]
    scores: Tensor  # (word,): how much the word raises the metric
    attention: Tensor  # (word,): attention from the metric's positions, averaged over all heads
    metric_value: float
    # Only for integrated gradients:
    baseline: float | None = None  # the metric with every word replaced by [PAD]
    gap: float | None = None  # relative error of the scores' sum against metric_value − baseline
    steps: int | None = None

    @property
    def words(self) -> list[str]:
        return [unit.text for unit in self.units]

    def __repr__(self) -> str:
        scores = ", ".join(
            f"{word} {score:+.4f}" for word, score in zip(self.words, self.scores, strict=True)
        )
        return f"<Attribution of {self.metric_value:.4f} by {self.method}: {scores}>"

    def _repr_html_(self) -> str:
        title = (
            f"Each word's effect on an outcome of {self.metric_value:.4f}, by {self.method.replace('_', ' ')}"
        )
        if self.gap is not None:
            title += f". With {self.steps} steps, the scores are {self.gap:.1%} from adding up"
        return notebook_html.render_word_scores(title, self.words, self.scores)


@convert_out_of_memory()
def attribute(
    model: Model,
    a: str | Encoding,
    b: str | None = None,
    *,
    target: str | None = None,
    versus: str | None = None,
    label: str | None = None,
    position: int | None = None,
    outcome: TargetMetric | None = None,
    method: str = "masking",
    steps: int | None = None,
    progress: Progress | None = None,
    **interventions: Any,
) -> Attribution:
    """Attribute a target metric to the words of the input.

    The metric is selected as in `sweep_heads`, except that a label's is its log-odds, and `label` defaults to
    the predicted label. "masking" scores a word as the metric minus the metric with all of the word's tokens
    masked. "integrated_gradients" (Sundararajan et al., 2017) doubles the step count until the gap is at most
    `MAX_GAP`, unless `steps` is given.
    """
    check_choice(method, METHODS)
    if steps is not None:
        check_count("steps", steps)
    trace = model.compute_trace(model.encode_and_warn(a, b), Interventions.from_keywords(**interventions))
    encoding = trace.encoding
    if outcome is None:
        if label is None and target is None and model.output_heads.keys() & {"sequence", "tags"}:
            label = target_metrics.predict_label(model, trace, position)
        outcome = target_metrics.select_metric(model, encoding, target, versus, label, position, odds=True)
    words, membership = _find_words(encoding)
    received = torch.stack(
        [trace.layer_attention(layer, outcome.positions) for layer in range(model.layer_count)]
    )
    result = Attribution(
        method=method,
        units=words,
        scores=torch.zeros(len(words)),
        attention=membership @ received.mean(dim=(0, 1, 2)),
        metric_value=outcome.evaluate(trace),
    )
    if method == "masking":
        return replace(
            result,
            scores=result.metric_value - _evaluate_occlusions(model, trace, outcome, membership, progress),
        )
    return _integrate_gradients(
        model, trace, outcome, membership, result, STEP_COUNTS if steps is None else (steps,), progress
    )


def _find_words(encoding: Encoding) -> tuple[list[Word], Tensor]:
    """Return the words that have a token to attribute, and those tokens as a (word, token) 0/1 matrix."""
    words = encoding.words
    is_attributed = torch.tensor(
        [token.sentence is not None and token.role not in _EXCLUDED_ROLES for token in encoding.token_infos]
    )
    membership = build_membership(torch.tensor(get_word_ids(words))) * is_attributed
    if not (indices := membership.any(dim=1).nonzero().flatten().tolist()):
        raise InputError("no_words")
    return [words[index] for index in indices], membership[indices]


def _get_input_ids(model: Model, trace: Trace) -> Tensor:
    """Return the token ids and segment ids, stacked: (2, 1, token)."""
    return torch.tensor([[trace.encoding.ids], [trace.encoding.segment_ids]], device=model.encoder.device)


def _evaluate_embeddings(model: Model, trace: Trace, metric: TargetMetric, normalized: Tensor) -> Tensor:
    """Evaluate `metric` from the `normalized` embeddings: (batch, token, hidden) -> (batch,)."""
    hidden = model.encoder.project(normalized)
    return metric.compute(model.encoder.compute_last_hidden(metric.positions, hidden, trace.interventions))


def _evaluate_occlusions(
    model: Model, trace: Trace, metric: TargetMetric, membership: Tensor, progress: Progress | None
) -> Tensor:
    """Return the metric with each word masked in turn: (word,)."""
    mask_id, (ids, segment_ids) = model.mask_tokens(trace.encoding, [0]).ids[0], _get_input_ids(model, trace)
    values: list[Tensor] = []
    for words in membership.to(ids.device).split(max(1, _MAX_BATCH_TOKENS // ids.shape[1])):
        embedded = model.encoder.embed(
            torch.where(words > 0, mask_id, ids), segment_ids, trace.interventions.without
        )
        values += _evaluate_embeddings(model, trace, metric, embedded.normalized).cpu()
        if progress:
            progress(len(values) / len(membership), None)
    return torch.stack(values)


def _integrate_gradients(
    model: Model,
    trace: Trace,
    metric: TargetMetric,
    membership: Tensor,
    result: Attribution,
    step_counts: tuple[int, ...],
    progress: Progress | None,
) -> Attribution:
    """Integrate gradients along the straight path from [PAD]'s token embedding to each word's."""
    encoder, (ids, segment_ids) = model.encoder, _get_input_ids(model, trace)
    if model.tokenizer.pad_id is None:
        raise InputError("no_pad_token", name=model.name)
    baseline_ids = torch.where(membership.any(dim=0).to(ids.device), model.tokenizer.pad_id, ids)
    end, start = (
        encoder.embed(array, segment_ids, trace.interventions.without) for array in (ids, baseline_ids)
    )
    delta = end.token - start.token

    def evaluate_path(alphas: Tensor) -> tuple[Tensor, Tensor]:
        """Return the metric (alpha,) and gradient · delta (alpha, token) at `alphas`, from 0 to 1."""
        with torch.inference_mode(False), torch.enable_grad():
            total = (end.sum - (1 - alphas.to(delta)[:, None, None]) * delta).requires_grad_()
            values = _evaluate_embeddings(model, trace, metric, encoder.parts["embedding_norm"](total))
            (gradient,) = torch.autograd.grad(values.sum(), total)
        return values.detach().cpu(), (gradient * delta).sum(dim=-1).cpu()

    baseline = float(evaluate_path(torch.zeros(1))[0])
    for attempt, steps in enumerate(step_counts):
        # The attempt count is unknown
        report_progress = scale_progress(progress, 1 - 0.5**attempt, 1 - 0.5 ** (attempt + 1))
        nodes, weights = (torch.tensor(array / 2).float() for array in np.polynomial.legendre.leggauss(steps))
        gradients: list[Tensor] = []
        for alphas in (nodes + 0.5).split(max(1, _MAX_GRADIENT_BATCH_TOKENS // ids.shape[1])):
            gradients += evaluate_path(alphas)[1]
            if report_progress:
                report_progress(len(gradients) / steps, None)
        scores, expected = membership @ (weights @ torch.stack(gradients)), result.metric_value - baseline
        gap = abs(float(scores.sum()) - expected) / max(abs(expected), 1e-3)
        if gap <= MAX_GAP:
            break
    return replace(result, scores=scores, baseline=baseline, gap=gap, steps=steps)
