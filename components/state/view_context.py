"""The inputs of a view: the model, the encoded text, the interventions and the session's workspace."""

from collections.abc import Callable, Hashable
from copy import copy
from dataclasses import dataclass, field, replace
from functools import partial
from itertools import takewhile
from typing import TYPE_CHECKING, Any, TypeVar

from bertlab.encoding import MAX_TOKENS, Encoding
from bertlab.errors import InputError
from bertlab.interventions import NO_INTERVENTIONS, Interventions
from components.catalog import PATCHING_EXAMPLES
from components.runtime import compute
from components.runtime.model_cache import ModelIdentity
from components.state.setting_spec import ModelDimensions
from components.state.settings import SPECS, Settings
from components.state.workspaces import Workspace

if TYPE_CHECKING:  # these need torch, which must not load before the page has painted
    from torch import Tensor

    from bertlab.engine.incremental_forward import IncrementalForward
    from bertlab.model import Model
    from bertlab.trace import Trace

T = TypeVar("T")

_MIN_YIELDING_TOKENS = 64  # the forward pass of such an input lets other requests run between its layers


def _unwrap(value: T | InputError) -> T:
    if isinstance(value, InputError):
        raise copy(value)
    return value


@dataclass(frozen=True)
class ViewContext:
    """An invalid model or input raises its `InputError` only when a view accesses `model` or `encoding`."""

    identity: ModelIdentity
    model_or_error: "Model | InputError"
    encoding_or_error: Encoding | InputError
    interventions: Interventions
    workspace: Workspace
    before_layer: Callable[[], None] | None = None  # it may raise, to abandon the forward pass

    @property
    def model(self) -> "Model":
        return _unwrap(self.model_or_error)

    @property
    def encoding(self) -> Encoding:
        return _unwrap(self.encoding_or_error)

    @property
    def token_count(self) -> int:
        return len(self.encoding.token_infos)

    @property
    def without_interventions(self) -> "ViewContext":
        return replace(self, interventions=NO_INTERVENTIONS)

    def with_input(self, a: str, b: str = "") -> "ViewContext":
        """Return a context with the same model and interventions, and the input `a`, `b`."""
        return replace(self, encoding_or_error=self.model.encode(a, b, max_tokens=MAX_TOKENS))

    def with_masked(self, *positions: int) -> "ViewContext":
        return (
            replace(self, encoding_or_error=self.model.mask_tokens(self.encoding, positions))
            if positions
            else self
        )

    def get_cache_key(self, name: Hashable) -> Hashable:
        """Return a cache key for this model, input and interventions. `name` holds any other dependency."""
        return self.identity, self.encoding.texts, self.encoding.masked_tokens, self.interventions, name

    def get_or_compute(self, name: Hashable, function: Callable[[], T]) -> T:
        return compute.get_or_compute(self.get_cache_key(name), function)

    @property
    def trace(self) -> "Trace":
        return self.get_trace(self.model.layer_count)

    def get_trace(self, layer_count: int) -> "Trace":
        """Return the trace of the first `layer_count` layers. Later layers run on demand."""
        forward_pass = self._get_forward_pass()
        if forward_pass.completed_layer_count < layer_count:
            compute.run_on_compute_thread(partial(self._run_layers, forward_pass, layer_count))
        return forward_pass.compute_trace(self.model.encoder, layer_count)

    def get_attention(self, layer: int) -> "Tensor":
        """Return the attention weights of `layer`, shape (head, query, key)."""

        def compute_weights() -> "Tensor":
            forward_pass = self._get_forward_pass()
            self._run_layers(forward_pass, layer)
            if forward_pass.completed_layer_count == layer:
                self._yield_between_layers()
            return forward_pass.compute_layer_attention(self.model.encoder, layer)

        return compute.run_on_compute_thread(compute_weights)

    def _run_layers(self, forward_pass: "IncrementalForward", layer_count: int) -> None:
        for layer in range(forward_pass.completed_layer_count, layer_count):
            self._yield_between_layers()
            forward_pass.compute_trace(self.model.encoder, layer + 1)

    def _yield_between_layers(self) -> None:
        if self.token_count >= _MIN_YIELDING_TOKENS:
            compute.run_waiting()
        if self.before_layer:
            self.before_layer()

    def _get_forward_pass(self) -> "IncrementalForward":
        from bertlab.engine.incremental_forward import IncrementalForward

        return self.get_or_compute(
            "forward_pass", lambda: IncrementalForward(self.model.encoder, self.encoding, self.interventions)
        )


@dataclass(frozen=True)
class EncodedInput:
    """The encoded text that the settings' token positions refer to."""

    identity: ModelIdentity
    texts: tuple[str, str]
    encoding: Encoding
    positional_values: dict[str, Any] = field(default_factory=dict)  # the positional settings for this input


def prepare_context(
    settings: Settings,
    identity: ModelIdentity,
    model: "Model | InputError",
    workspace: Workspace,
    previous: EncodedInput | None,
) -> tuple[Settings, ViewContext, EncodedInput | None]:
    """Encode the input and fit `settings` to it and to the model. No other function fits settings."""
    if isinstance(model, InputError):
        return settings, ViewContext(identity, model, model, settings.interventions, workspace), previous
    sizes = ModelDimensions(model.layer_count, model.head_count, model.encoder.parts, MAX_TOKENS)
    texts, current = (settings.a, settings.b), previous
    try:
        if current is None or (current.identity, current.texts) != (identity, texts):
            current = EncodedInput(identity, texts, model.encode(*texts, max_tokens=MAX_TOKENS))
            settings = _reconcile_settings(settings, previous, current) if previous else settings
        settings = settings.fit_to_dimensions(replace(sizes, tokens=len(current.encoding.token_infos)))
        current = replace(
            current,
            positional_values={
                name: settings.get_value(name) for name, spec in SPECS.items() if spec.is_positional
            },
        )
        context = ViewContext(identity, model, current.encoding, settings.interventions, workspace)
        return settings, context.with_masked(*settings.masked_positions), current
    except InputError as error:
        settings = settings.fit_to_dimensions(sizes)
        return (
            settings,
            ViewContext(identity, model, copy(error), settings.interventions, workspace),
            previous,
        )


def _reconcile_settings(settings: Settings, previous: EncodedInput, new: EncodedInput) -> Settings:
    """Reset the settings that the change from `previous` to `new` invalidates.

    A token position is reset once the text up to it changes. Tracked tokens are selected again if they occur
    at two or more positions of the new text.
    """
    pairs = zip(previous.encoding.tokens, new.encoding.tokens, strict=False)
    prefix_length = len(list(takewhile(lambda pair: pair[0] == pair[1], pairs)))
    tracked_tokens = {
        token
        for position, token in enumerate(previous.encoding.tokens)
        if position in settings.inside.tracked_tokens
    }
    tracked_positions = tuple(
        position for position, token in enumerate(new.encoding.tokens) if token in tracked_tokens
    )
    for name, old_value in previous.positional_values.items():
        last_position = max(old_value, default=0) if isinstance(old_value, tuple) else old_value or 0
        if (
            last_position >= prefix_length and settings.get_value(name) == old_value
        ):  # a newer value refers to the new text
            settings = settings.with_values(**{name: SPECS[name].default})
    tokens = new.encoding.token_infos
    if (
        prefix_length <= settings.token < len(tokens) and tokens[settings.token].role == "sep"
    ):  # its word was deleted
        settings = settings.with_values(token=1)
    if len(tracked_positions) > 1 and not settings.inside.tracked_tokens:
        settings = settings.with_values(inside__tracked_tokens=tracked_positions)
    for example in PATCHING_EXAMPLES.values():  # an example's target words apply only to its sentence
        has_example_words = (settings.metric.target, settings.metric.versus) == (
            example["target"],
            example["versus"],
        )
        if has_example_words and settings.heads.source and previous.texts[0] == example["a"] != new.texts[0]:
            settings = settings.with_values(metric__target="", metric__versus="")
    if previous.identity != new.identity and not settings.is_lesson_step:
        # Another model has other heads
        settings = settings.with_values(predict__tab="", compare__selected_heads=())
    return settings
